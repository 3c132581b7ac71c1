"""The `rayrag` command line."""

import argparse
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from rayrag import __version__
from rayrag.cli import commands
from rayrag.errors import RayragError, UserError

_SETTING = re.compile(r"[\w.-]+=")


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    settings = [word for word in words if _is_setting(word)]
    _log_to_stderr()
    try:
        options = _parser().parse_args([word for word in words if word not in settings])
        options.command(options, settings)
    except RayragError as error:
        print(f"rayrag: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"rayrag: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("rayrag: interrupted. The same command resumes.", file=sys.stderr)
        return 130
    return 0


def _is_setting(word: str) -> bool:
    return bool(_SETTING.match(word)) and not word.startswith("-") and not os.path.exists(word)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, suggest_on_error=True, **options)

    def error(self, message: str) -> None:  # type: ignore[override]
        raise UserError(f"{message}. See `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    about = "Measure and stop LLM-written text taking over a RAG system."
    parser = _Parser(prog="rayrag", description=about, epilog="example:\n  rayrag run demo --out runs/demo")
    parser.add_argument("--version", action="version", version=f"rayrag {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., None], example: str, out: str | None, group: Any = subparsers) -> Any:
        words = command.__name__.split("_")
        epilog = f"example:\n  rayrag {' '.join(words)} {example}"
        epilog = epilog if command is commands.report else f"Settings follow as key=value.\n\n{epilog}"
        sub = group.add_parser(words[-1], help=command.__doc__, description=command.__doc__, epilog=epilog)
        sub.set_defaults(command=command)
        if out:
            sub.add_argument("--out", metavar=out, required=out != "RUN", help="where to write")
        return sub

    config = "a preset's name or a YAML file"
    sub = add(commands.run, "demo --out runs/demo loops=6", "RUN")
    sub.add_argument("config", metavar="CONFIG", help=f"{config}; RUN is runs/ and its name by default")
    sub = add(commands.report, "runs/seed-0 runs/seed-1 --out runs/both", None)
    sub.add_argument("folders", metavar="RUN", nargs="+", help="runs, or the results of evaluate, scan or paraphrase")
    sub.add_argument("--out", metavar="DIR", help="by default RUN itself, or runs/comparison for several")
    sub.add_argument("--question", metavar="ID", action="append", default=[], help="one to follow; may be repeated")
    sub = add(commands.plan, "paper resources.gpus=8 resources.gpu_memory_gb=80", "RUN")
    sub.add_argument("config", metavar="CONFIG", help=f"{config}; fetch=true also downloads all that it needs")
    sub = add(commands.index, "passages.tsv.gz --out wiki-index index.stemming=false", "INDEX")
    sub.add_argument("sources", metavar="SOURCE", nargs="+", help="corpus files, or folders of them")
    sub.add_argument("--config", help=config)
    sub = add(commands.search, "wiki-index questions.jsonl --out run.trec retriever.k1=1.2", "FILE")
    sub.add_argument("index", metavar="INDEX", help="rayrag's or Lucene's")
    sub.add_argument("questions", metavar="QUESTIONS")
    sub.add_argument("--config", help=config)
    sub = add(commands.synthesize, "demo --out rad-data synthesis.data=rad-3", "DATA")
    sub.add_argument("config", metavar="CONFIG", help=config)
    sub = add(commands.train, "rad-data --config demo --out detector training.target_fpr=0.05", "DETECTOR")
    sub.add_argument("data", metavar="DATA", help="a synthesized folder, or a file of text and label")
    sub.add_argument("--config", help=config)
    sub.add_argument("--detector", metavar="D", help="a YAML file of a zero-shot detector, to fit its Gaussians")
    human = "human-written files, or folders of them; where= narrows them by their columns"
    detector = "a detector folder, a Hub id, file.py:name, or a YAML file for any other kind"
    sub = add(commands.fit, "documents/ --out detector preset=cpu 'where=date<2022'", "DETECTOR")
    sub.add_argument("sources", metavar="SOURCE", nargs="+", help=human)
    sub.add_argument("--config", help=f"{config}; by default, the models of preset=gpu")
    sub = add(commands.calibrate, "archive.jsonl --detector detector --fpr 0.005 --out strict", "DETECTOR")
    sub.add_argument("sources", metavar="SOURCE", nargs="+", help=human)
    sub.add_argument("--detector", metavar="D", required=True, help=detector)
    sub.add_argument("--fpr", type=float, default=0.01, help="the share of human texts that may be flagged (0.01)")
    sub.add_argument("--config", help=config)
    sub = add(commands.evaluate, "runs/demo --detector detector --out evaluation by=mode,loop", "DIR")
    sub.add_argument("sources", metavar="DATA", nargs="+", help="runs, files of text and label, or paired files")
    sub.add_argument("--detector", metavar="D", required=True, help=detector)
    sub.add_argument("--config", help=config)

    sub = add(commands.scan, "documents/ --detector detector --out scan by=folder split=true", "DIR")
    sub.add_argument("sources", metavar="SOURCE", nargs="+", help="corpus files, or folders of them")
    sub.add_argument("--detector", metavar="D", required=True, help=detector)
    sub.add_argument("--config", help=config)
    sub = add(commands.serve, "--detector detector --port 8000 serve.replicas=2", None)
    sub.add_argument("--detector", metavar="D", required=True, help=detector)
    sub.add_argument("--port", type=int, default=8000, help="8000 by default")
    sub.add_argument("--host", default="127.0.0.1", help="any but loopback needs a key in RAYRAG_API_KEY")
    sub.add_argument("--config", help=config)

    about = "Study detection under human and LLM paraphrase, with watermarks."
    group = subparsers.add_parser(
        "paraphrase", help=about, description=about, epilog="example:\n  rayrag paraphrase build demo --out texts"
    )
    steps = group.add_subparsers(required=True, metavar="COMMAND")
    sub = add(commands.paraphrase_build, "demo --out paraphrases paraphrase.sources.mrpc=mrpc.tsv", "DIR", steps)
    sub.add_argument("config", metavar="CONFIG", help="demo, paper or a YAML file")
    texts = "a folder from `paraphrase build`, or the published HLPC files"
    sub = add(commands.paraphrase_evaluate, "paraphrases --detector watermark --out evaluation", "DIR", steps)
    sub.add_argument("sources", metavar="DIR", nargs="+", help=texts)
    sub.add_argument("--detector", metavar="D", required=True, help=f"watermark for the texts' own, or {detector}")
    sub.add_argument("--config", help=config)
    sub = add(commands.paraphrase_train, "paraphrases --out negatives where=paraphraser=dipper", "DIR", steps)
    sub.add_argument("sources", metavar="DIR", nargs="+", help=texts)
    sub.add_argument("--config", help=config)
    return parser


class _Elapsed(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._started = time.time()

    def format(self, record: logging.LogRecord) -> str:
        minutes, seconds = divmod(round(record.created - self._started), 60)
        return f"[{minutes:02}:{seconds:02}] {record.getMessage()}"


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Elapsed())
    logger = logging.getLogger("rayrag")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
