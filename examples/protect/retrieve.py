"""A LangChain retriever whose results pass through a served filter.

python examples/protect/retrieve.py DOCUMENTS URL QUERY
"""

import sys
import textwrap
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda
from sklearn.feature_extraction.text import TfidfVectorizer

from rayrag.adapters.langchain import RayragCompressor


def main(folder: str, url: str, query: str) -> None:
    files = sorted(file for file in Path(folder).rglob("*") if file.suffix in (".txt", ".md"))
    documents = [
        Document(chunk, metadata={"source": file.name})
        for file in files
        for chunk in textwrap.wrap(file.read_text("utf-8"), 1000)
    ]
    words = TfidfVectorizer()
    vectors = words.fit_transform(document.page_content for document in documents)

    def search(query: str) -> list[Document]:
        """In place of your own retriever. It fetches more than is needed, as some will be dropped."""
        relevance = (vectors @ words.transform([query]).T).toarray()[:, 0]
        return [documents[at] for at in (-relevance).argsort()[:20]]

    compressor = RayragCompressor(url, top_n=3)
    retriever = RunnableLambda(lambda query: compressor.compress_documents(search(query), query))
    for document in retriever.invoke(query):
        print("{source}: {llm_verdict}".format(**document.metadata))


if __name__ == "__main__":
    main(*sys.argv[1:])
