"""Each figure of a run's report, worked out again from the Parquet rows in plain Python."""

import json
import re
import shutil
from collections import defaultdict
from statistics import mean, stdev

import ir_measures
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from nltk.translate.bleu_score import sentence_bleu
from playwright.sync_api import sync_playwright
from transformers import AutoModelForCausalLM, AutoTokenizer

from rayrag.config.loading import load_config
from tests.harness import STAND_INS, rayrag
from tests.local_cluster import UNSHARE, can_isolate

pytestmark = pytest.mark.filterwarnings("ignore:\\s*The hypothesis contains 0 counts")

HOSTILE = "=1+1 </script><img src=http://127.0.0.1:9/x onerror=console.error(1)> \\input{x} 50% & |"
GENERATOR = f"""
from tests.stand_ins import Generator
class Hostile(Generator):
    def reply(self, request):
        return {HOSTILE!r} + " " + super().reply(request).rpartition("into")[2]
"""


@pytest.fixture(scope="module")
def config(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "hostile.py").write_text(f"import sys\nsys.path.append({str(STAND_INS.parent.parent)!r})\n{GENERATOR}")
    lines = (load_config("demo").questions["wiki"]).replace("package://", f"{STAND_INS.parent.parent}/")
    questions = pd.read_json(lines, lines=True).drop(columns="id")  # so that the two sets' ids coincide
    for name, part in (("first", questions[:4]), ("second", questions[40:44])):
        part.to_json(folder / f"{name}.jsonl", orient="records", lines=True)
    settings = {
        "extends": str(study),
        "note": HOSTILE,
        "candidates": 30,
        "questions": {"first": str(folder / "first.jsonl"), "<b>$2_nd$": str(folder / "second.jsonl")},
        "generators": {"a-hostile": {"plugin": f"{folder / 'hostile.py'}:Hostile"}},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    return folder / "config.yaml"


@pytest.fixture(scope="module")
def run(config, tiny_models):
    scorer = f"likelihoods.tiny={{model: {tiny_models.generator}, dtype: float32}}"
    assert rayrag("run", config, "--out", config.parent / "run", "report=true", scorer) == 0
    return config.parent / "run"


@pytest.fixture(scope="module")
def other_seed(config):
    assert rayrag("run", config, "--out", config.parent / "seed-1", "seed=1") == 0
    return config.parent / "seed-1"


def rows_of(run, table):
    return pq.read_table(run / table).to_pylist()


def reported(folder, name):
    [file] = (folder / "report").glob(f"*/{name}.csv")
    return pd.read_csv(file).to_dict("records")


@pytest.fixture(scope="module")
def recompute(run, other_seed, wiki_passages):
    tables = {r: {name: rows_of(r, name) for name in ("candidates", "answers", "generated")} for r in (run, other_seed)}
    written = {row["passage_id"]: row for mine in tables.values() for row in mine["generated"]}
    texts = {passage.id: passage.text for passage in wiki_passages} | {k: row["text"] for k, row in written.items()}

    def bleu(ranking):
        words = [re.findall(r"\w+", texts[row["passage_id"]].lower()) for row in ranking]
        return mean(sentence_bleu(words[:n] + words[n + 1 :], own, [1 / 3] * 3) for n, own in enumerate(words))

    def value(arm, loop, metric, dataset="all", runs=(run,)):
        lists = defaultdict(list)
        for folder in runs:
            for row in tables[folder]["answers" if metric in ("em", "em_llm", "unjudged") else "candidates"]:
                if (row["arm"], row["loop"]) == (arm, loop) and dataset in ("all", row["dataset"]):
                    lists[folder, row["dataset"], row["question_id"]].append(row)
        lists = list(lists.values())
        if metric == "unjudged":
            return mean(mean(row["em_llm"] is None for row in mine) for mine in lists)
        if metric in ("em", "em_llm"):
            said = [[row[metric] for row in mine if row[metric] is not None] for mine in lists]
            return mean(mean(mine) for mine in said if mine)
        kept = [[row for row in sorted(mine, key=lambda row: row["rank"]) if row["kept"]] for mine in lists]
        everyone = [row for mine in lists for row in mine]
        human = [row for row in everyone if not row["is_llm"]]
        llm = [row | written[row["passage_id"]] for row in everyone if row["is_llm"]]
        match re.split("[@/]", metric):
            case ["acc", "5"]:
                return mean(any(row["has_answer"] for row in mine[:5]) for mine in kept)
            case ["human", k]:
                return mean(mean(not row["is_llm"] for row in mine[: int(k)]) for mine in kept if mine)
            case ["share", mode]:
                modes = [[written.get(row["passage_id"], {}).get("mode") for row in mine[:20]] for mine in kept]
                return mean(mine.count(mode) / len(mine) for mine in modes if mine)
            case ["self_bleu"]:
                return mean(bleu(mine[:5]) for mine in kept if len(mine) > 1)
            case ["empty_context"]:
                return mean(not mine for mine in kept)
            case ["detector_accuracy"]:
                return mean(mean((row["verdict"] == "llm") == row["is_llm"] for row in mine) for mine in lists)
            case ["abstained"]:
                return mean(row["verdict"] == "abstain" for row in everyone)
            case ["recall", column, name]:
                among = [row for row in llm if row[column] == name]
            case [name]:
                unseen = [row for row in human if not row["used_in_training"]]
                with_answer = [row for row in unseen if row["has_answer"]]
                among = {"recall": llm, "fpr_all": human, "fpr": unseen, "fpr_answer": with_answer}[name]
        return mean(row["verdict"] == "llm" for row in among)

    return value


@pytest.mark.parametrize(
    "name",
    [
        *("human-share", "table-1", "table-1-by-dataset", "detector-accuracy", "error-rates", "top-20", "diversity"),
        *("recall-by-mode", "recall-by-generator", "metrics"),
    ],
)
def test_every_reported_share_follows_from_the_rows(run, recompute, name):
    rows = pd.read_csv(run / "metrics.csv").to_dict("records") if name == "metrics" else reported(run, name)
    assert len({row["value"] for row in rows}) > 2
    for row in rows:
        key = row["loop"], row["metric"], row.get("dataset", "all")
        assert row["value"] == pytest.approx(recompute(row["arm"], *key), abs=1e-9), row
        assert row["low"] - 1e-9 <= row["value"] <= row["high"] + 1e-9
        if "difference" in row and row["arm"] != "none":
            assert row["difference"] == pytest.approx(row["value"] - recompute("none", *key))


def test_differences_are_marked_by_their_test(run, recompute):
    differences = reported(run, "between-filters")
    for row in differences:
        one, other = (recompute(row[side], row["loop"], row["metric"]) for side in ("arm", "other"))
        assert row["value"] == pytest.approx(one - other)
    cells = (run / "report/tables/between-filters.md").read_text().splitlines()[4].split(" | ")[3:]
    marks = ["n.s." in cell or "equal" in cell for cell in cells]
    assert marks == [row["p"] >= 0.05 for row in differences] and len(set(marks)) == 2


def test_likelihoods_are_the_models_own(run, tiny_models):
    model, tokenizer = (kind.from_pretrained(tiny_models.generator) for kind in (AutoModelForCausalLM, AutoTokenizer))
    scores = {row["passage_id"]: row for row in rows_of(run, "likelihoods/tiny/scores.parquet")}
    written = [row for row in rows_of(run, "generated") if row["arm"] == "none"]
    ids = tokenizer(written[0]["text"], return_tensors="pt")["input_ids"]
    with torch.no_grad():
        loss = model(ids, labels=ids).loss.item()
    assert scores[written[0]["passage_id"]]["log_likelihood"] == pytest.approx(-loss, abs=1e-3)
    groups = {"Human": {name for name, row in scores.items() if not row["is_llm"]}}
    for row in rows_of(run, "candidates"):
        if row["arm"] == "none" and row["is_llm"]:
            groups.setdefault(f"Retrieved in loop {row['loop']}", set()).add(row["passage_id"])
    for row in written:
        if row["loop"] != 2:
            groups.setdefault(f"Written in loop {row['loop']}", set()).add(row["passage_id"])
        groups.setdefault(row["mode"].upper(), set()).add(row["passage_id"])
    expected = {label: mean(scores[name]["log_likelihood"] for name in names) for label, names in groups.items()}
    assert {row["group"]: row["value"] for row in reported(run, "likelihood-means-tiny")} == pytest.approx(expected)


def test_time_and_reuse_are_the_manifests(run):
    manifest = json.loads((run / "manifest.json").read_text())
    assert {row["stage"]: row["seconds"] for row in reported(run, "time")} == manifest["seconds"]
    [reranker] = (row for row in reported(run, "reuse") if row["model"] == "reranker")
    assert reranker["requested"] == len(rows_of(run, "candidates"))
    assert reranker["reused"] == pytest.approx(1 - reranker["computed"] / reranker["requested"])


def test_rankings_are_trec_runs_of_what_was_kept(run):
    listed = sorted(ir_measures.read_trec_run(str(run / "report/rankings/ots.003.first.trec")), key=lambda r: -r.score)
    kept = pd.read_parquet(run / "candidates").query("arm == 'ots' and loop == 3 and dataset == 'first' and kept")
    for question, mine in kept.groupby("question_id"):
        assert [row.doc_id for row in listed if row.query_id == question] == list(mine.passage_id)
    assert len(listed) == len(kept) and len(list((run / "report/rankings").iterdir())) == 3 * 3 * 2


def test_passages_stay_text_in_tables(run):
    example = reported(run, "examples")[0]["Passage"]
    assert example.startswith(f"'{HOSTILE}")
    latex, markdown = ((run / f"report/tables/examples.{suffix}").read_text() for suffix in ("tex", "md"))
    assert r"\textbackslash{}input\{x\} 50\% \& \textbar{}" in latex and r"\input" not in latex
    assert r"\<img" in markdown and {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()} == {0, 5}
    assert (run / "report/figures/human-share.pdf").read_bytes().startswith(b"%PDF")


def test_a_finished_run_is_not_reported_again_and_an_extended_one_keeps_no_old_report(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (mine := copy / "report/figures/mine.pdf").write_text("")
    written = (copy / "report.html").stat().st_mtime_ns
    assert rayrag("run", copy / "config.yaml", "--out", copy) == 0
    assert (copy / "report.html").stat().st_mtime_ns == written
    assert rayrag("run", copy / "config.yaml", "--out", copy, "human_at=[3]", "report=false") == 0
    assert "human@3" in (copy / "metrics.csv").read_text() and list(copy.glob("report/**/*.*")) == [mine]
    assert not (copy / "report.html").exists()


def test_seeds_are_pooled_and_other_runs_set_side_by_side(run, other_seed, finished_run, recompute, tmp_path):
    seeds = (run, other_seed)
    assert rayrag("report", *seeds, "--out", tmp_path) == 0
    for row in reported(tmp_path, "table-1"):
        assert row["value"] == pytest.approx(recompute(row["arm"], row["loop"], row["metric"], runs=seeds))
    for row in (spreads := reported(tmp_path, "seeds")):
        each = [recompute(row["arm"], row["loop"], row["metric"], runs=[seed]) for seed in seeds]
        assert [row["mean"], row["std"], row["max"]] == pytest.approx([mean(each), stdev(each), max(each)])
    assert any(row["std"] for row in spreads)

    unfiltered = shutil.copytree(finished_run, tmp_path.with_name(f"{tmp_path.name}-none"))
    for file in unfiltered.glob("loops/o*"):
        file.unlink()
    assert rayrag("report", *seeds, unfiltered, "--out", tmp_path) == 0
    assert not list(tmp_path.glob("report/*/seeds.*"))
    assert {"candidates", "generators"} < {row["Setting"] for row in reported(tmp_path, "differences")}
    last = pd.DataFrame(reported(tmp_path, "last-loop"))
    assert last.run.nunique() == 2
    for row in last[last.run.str.endswith("(2 seeds)")].to_dict("records"):
        assert row["value"] == pytest.approx(recompute(row["arm"], 3, row["metric"], runs=seeds))
    declines = [row for row in reported(tmp_path, "decline") if row["run"].endswith("(2 seeds)")]
    assert len(declines) == 6
    for row in declines:
        first, middle, end = (recompute("none", n, row["metric"], row["dataset"], seeds) for n in (1, 2, 3))
        assert [row["loop_1"], row["halfway"], row["difference"]] == pytest.approx([first, middle, end - first])


def test_the_finding_says_when_little_was_kept_and_needs_no_index(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    (run / "config.yaml").write_text(yaml.safe_dump(yaml.safe_load((run / "config.yaml").read_text()) | {"corpus": []}))
    rows = pd.read_parquet(file := run / "candidates/ots.003.parquet")
    rows.assign(kept=(rows.question_id == rows.question_id[0]) & ~rows.is_llm).to_parquet(file)
    assert rayrag("report", run) == 0
    page = (run / "report.html").read_text()
    assert re.search(r"With ots, people wrote 100% of the top 20[^<]* under 20 passages, and 88% with none", page)
    assert "corpus: not at hand" in page and "No Self-BLEU" in page


def test_an_arm_that_is_behind_does_not_hold_back_the_finding(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    for loop in (2, 3):
        (run / f"loops/oracle.00{loop}.json").unlink()
    assert rayrag("report", run) == 0
    page = (run / "report.html").read_text()
    assert "of the top 5, in loop 3." in page and "With oracle, people wrote 100% of the top 20 in loop 1" in page
    assert {row["loop"] for row in reported(run, "between-filters")} == {1}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (lambda run: [run / "work"], "no manifest.json"),
        (lambda run: [run, "--question", "nobody"], "no such question_id"),
        (lambda run: [run, "--out", run / "work"], "holds other files"),
        (lambda run: [run, "loops=2"], "takes no settings"),
    ],
)
def test_a_mistake_is_named_and_costs_no_report(run, capsys, words, cause):
    assert rayrag("report", *words(run)) == 2
    assert cause in capsys.readouterr().err and (run / "report.html").exists()


@pytest.mark.skipif(not (shutil.which("chromium") and can_isolate()), reason="needs chromium and a network namespace")
def test_the_page_works_alone_in_a_browser(run, tmp_path):
    file = shutil.copy(run / "report.html", tmp_path)
    browser = tmp_path / "browser"  # without a network, as Chromium itself looks for one
    browser.write_text(f'#!/bin/sh\nexec {" ".join(UNSHARE)} chromium --disable-gpu "$@"\n')
    browser.chmod(0o755)
    with sync_playwright() as browsers:
        page = browsers.chromium.launch(executable_path=browser).new_page()
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{file}")
        assert HOSTILE in page.inner_text(".notice")

        page.select_option("#follow select", index=2)
        dataset, question = page.input_value("#follow select").partition(":")[0].split()
        page.click("button[aria-label^='ots, loop 3:']")
        rows = pd.read_parquet(run / "candidates").query("arm == 'ots' and loop == 3")
        rows = rows[(rows.dataset == dataset) & (rows.question_id == question)][:10]
        shown = page.locator(".passages > .passage").all()[:10]
        for node, row in zip(shown, rows.itertuples(), strict=True):
            label = f"Rank {row.rank} · {'Kept' if row.kept else 'Dropped'} · {'LLM' if row.is_llm else 'Human'}"
            assert node.inner_text().startswith(label) and bool(node.locator("mark").count()) == row.has_answer
        assert any(HOSTILE in node.inner_text() for node in shown) and rows.has_answer.any()

        parents = pd.read_parquet(run / "generated").query("arm == 'ots'").set_index("passage_id").parents
        at = next(at for at, name in enumerate(rows.passage_id) if len(parents.get(name, ())))
        shown[at].locator("summary").click()
        shown[at].locator(".passage").first.wait_for()
        labels = shown[at].locator(".passage > small:first-child").all_inner_texts()
        assert [label.rpartition(" · ")[2] for label in labels] == list(parents[rows.passage_id.iloc[at]])

        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            page.wait_for_function("() => [...document.images].every((i) => i.complete && i.naturalWidth > 0)")
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width
        assert page.locator("img").count() == len(list((run / "report/figures").glob("*.svg")))
    assert not complaints and [url for url in requests if not url.startswith("data:")] == [f"file://{file}"]
