import gc
import json
import signal

import pandas as pd
import psutil
import pytest

from rayrag import load_detector
from rayrag.config.schema import Resources
from rayrag.runtime.session import ray_session
from tests.harness import STAND_INS, logged_calls, rayrag, start_rayrag, wait_until

WORDS = f"{STAND_INS}:WordDetector"


def _write(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def _scored(log):
    return [text for call in logged_calls(log) for text in call["inputs"]]


def test_every_row_gets_the_apis_verdict_and_a_rescan_scores_only_the_changes(ray, tmp_path, capsys):
    corpus, out, log = tmp_path / "corpus.jsonl", tmp_path / "scan", tmp_path / "log"
    texts = ["plain", "we delve SECRET", "", "a " * 600_000, "plain", " plain" * 300 + " delve" * 600, "\u4e2d\u6587"]
    rows = [{"id": f"00{n % 6}", "text": text, "Lang": "en" if n else "de"} for n, text in enumerate(texts)]
    command = "scan", corpus, "--detector", WORDS, "--out", out, f"detector.options.log={log}", "by=lang"
    _write(corpus, rows)
    assert rayrag(*command) == 0

    scores, summary = pd.read_parquet(out / "scores"), json.loads((out / "summary.json").read_text())
    expected = load_detector(WORDS).detect(texts)
    assert (
        scores.id.tolist() == [row["id"] for row in rows]
        and list(map(tuple, scores.spans[5])) == list(expected[5].spans) != []
    )
    assert list(zip(scores.verdict, scores.reason, strict=True)) == [decision[1:3] for decision in expected]
    assert (summary["flagged"], summary["abstained"], summary["repeated_ids"]) == (2, 2, 1)
    assert summary["by"]["lang"]["en"]["flagged_share"] == 2 / 6 and summary["expected_from_false_positives"] is None
    assert "SECRET" not in capsys.readouterr().out + json.dumps(summary) and not (out / "kept").exists()

    log.unlink()
    _write(corpus, [rows[1], rows[0] | {"text": "edited"}, {"id": "new", "text": "added"}])
    assert rayrag(*command, "quote=1") == 0
    assert _scored(log) == ["edited", "added"] and "001: we delve SECRET" in capsys.readouterr().out
    assert pd.read_parquet(out / "scores").id.tolist() == ["001", "000", "new"]
    assert rayrag("report", out) == 0
    assert all(words in (out / "report.html").read_text() for words in ("flagged 1 of 3 documents", "we delve SECRET"))
    assert pd.read_csv(out / "report/figures/scores.csv")[["human", "llm"]].sum().tolist() == [2, 1]
    assert rayrag(*command) == 0 and not any(b"SECRET" in file.read_bytes() for file in out.rglob("*.*"))
    assert rayrag(*command, "detector.threshold=0.9") == 2 and "threshold was 0.5" in capsys.readouterr().err


def test_the_split_keeps_every_column_of_every_format_and_leaves_the_input_alone(ray, tmp_path, capsys):
    (corpus := tmp_path / "corpus").mkdir()
    nested = {"ID": 7, "Text": "we delve", "Tags": {"rank": 1.5, "of": [1, None]}}
    _write(corpus / "a.jsonl", [nested, {"ID": 8}, {"ID": 9, "Text": "known", "llm_verdict": "llm"}])
    (corpus / "page.html").write_text("")
    (corpus / "b.csv").write_text("Export\n\nId;Text;Unit Price\n007;plain;=1+1\n")
    typed = pd.DataFrame({"id": [1], "text": ["plain"], "when": [pd.Timestamp("2020-01-02")]})
    typed.to_parquet(corpus / "c.parquet")
    (corpus / "d.md").write_text("We delve.")
    before = {file: file.read_bytes() for file in corpus.iterdir()}
    out = corpus / "scan"

    for setting in ("split=true", "by=file"):
        assert rayrag("scan", corpus, "--detector", WORDS, "--out", out, setting) == 0

    rejected, known = map(json.loads, (out / "rejected/00000-a.jsonl").read_text().splitlines())
    assert known == {"ID": 9, "Text": "known", "llm_verdict": "llm", "llm_score": None}
    assert "1 files were not read" in capsys.readouterr().out
    assert rejected.pop("llm_score") > 0.5 and rejected == nested | {"llm_verdict": "llm"}
    sheet = pd.read_parquet(out / "kept/00001-b.parquet").drop(columns="llm_score").to_dict("records")
    assert sheet == [{"Id": "007", "Text": "plain", "Unit Price": "=1+1", "llm_verdict": "human"}]
    pd.testing.assert_frame_equal(pd.read_parquet(out / "kept/00002-c.parquet")[typed.columns], typed)
    assert pd.read_parquet(out / "rejected/00003-documents.parquet").id.tolist() == ["d.md"]
    assert len(pd.read_parquet(out / "scores")) == 6 and all(file.read_bytes() == before[file] for file in before)
    assert rayrag("scan", out / "kept", "--detector", WORDS, "--out", out) == 2
    assert "lies inside --out" in capsys.readouterr().err


def test_a_failing_detector_leaves_no_scores_and_keeps_no_cpu(ray, tmp_path, capsys, request):
    from ray import available_resources

    gc.disable()  # or its timing would decide
    request.addfinalizer(gc.enable)
    _write(tmp_path / "corpus.jsonl", [{"text": "plain"}, {"text": "unscorable"}, {"text": "more"}])
    assert rayrag("scan", tmp_path / "corpus.jsonl", "--detector", WORDS, "--out", tmp_path / "scan") == 1
    message = capsys.readouterr().err
    assert "failed on row 2: ValueError" in message and "unscorable" not in message
    assert not (tmp_path / "scan/scores").exists()
    with ray_session(Resources()):
        wait_until(lambda: available_resources().get("CPU") == 2, 30)


@pytest.mark.slow
def test_a_killed_scan_resumes_with_every_id_once(ray, wiki_passages, tmp_path):
    corpus, out, log = tmp_path / "corpus.jsonl", tmp_path / "scan", tmp_path / "log"
    passages = [passage for passage in wiki_passages if len(passage.text.split()) == 100][:2500]
    _write(corpus, ({"id": p.id, "text": p.text} for p in passages))
    options = f"detector.options={{log: {log}, seconds_per_input: 0.003}}"
    command = "scan", corpus, "--detector", WORDS, "--out", out, options
    process = start_rayrag(*command, "resources.cpus=1")
    wait_until(lambda: list(out.glob("work/*.parquet")))
    for member in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
        member.send_signal(signal.SIGKILL)
    process.communicate()
    committed = len(pd.read_parquet(out / "work"))
    log.unlink()

    assert rayrag(*command) == 0
    assert pd.read_parquet(out / "scores").id.tolist() == [passage.id for passage in passages]
    assert 0 < len(_scored(log)) == len({p.text for p in passages}) - committed
