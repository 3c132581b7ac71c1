"""A Lucene index as pyserini builds it."""

import json
import os
import subprocess
from pathlib import Path

import pyserini


def build_lucene_index(documents, folder, *options):
    source = folder.with_name(f"{folder.name}-input")
    source.mkdir()
    with (source / "documents.jsonl").open("w") as file:
        for document in documents:
            file.write(json.dumps({"id": document.id, "contents": f'"{document.title}"\n{document.text}'}) + "\n")
    [jar] = Path(pyserini.__file__).parent.glob("resources/jars/*.jar")
    command = [Path(os.environ["JAVA_HOME"]) / "bin/java", "-cp", jar, "io.anserini.index.IndexCollection"]
    command += ["-collection", "JsonCollection", "-input", source, "-index", folder, "-threads", "1", *options]
    subprocess.run(command, check=True, capture_output=True)
    (source / "documents.jsonl").unlink()
    return folder
