from tests.harness import STAND_INS

WORDS = f"{STAND_INS}:WordDetector"
HUMAN = "The harbour was built of stone."


def test_a_langchain_retriever_returns_only_human_chunks_and_chunks_inherit_a_scans_verdict():
    from langchain_classic.retrievers import ContextualCompressionRetriever
    from langchain_core.documents import Document
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_text_splitters import CharacterTextSplitter

    from rayrag.adapters.langchain import RayragCompressor

    documents = [
        Document(HUMAN, metadata={"page": 1}),
        Document("We delve into the harbour."),
        Document("This part looks plain.\n\nSo does this part.", metadata={"llm_verdict": "llm"}),
    ]
    chunks = CharacterTextSplitter(chunk_size=32, chunk_overlap=0).split_documents(documents)
    store = InMemoryVectorStore.from_documents(chunks, DeterministicFakeEmbedding(size=8))
    retriever = ContextualCompressionRetriever(
        base_compressor=RayragCompressor(WORDS), base_retriever=store.as_retriever()
    )

    [found] = retriever.invoke("harbour")

    assert len(chunks) == 4
    assert (found.page_content, found.metadata["page"], found.metadata["llm_verdict"]) == (HUMAN, 1, "human")
    assert not any("llm_score" in stored["metadata"] for stored in store.store.values())


def test_a_llamaindex_query_engine_prompts_with_human_nodes_alone():
    from llama_index.core import MockEmbedding, VectorStoreIndex
    from llama_index.core.llms import MockLLM
    from llama_index.core.schema import TextNode

    from rayrag.adapters.llama_index import RayragPostprocessor

    nodes = [TextNode(text="We delve into the harbour."), TextNode(text=HUMAN, metadata={"topic": "delve"})]
    index = VectorStoreIndex(nodes, embed_model=MockEmbedding(embed_dim=8))
    engine = index.as_query_engine(llm=MockLLM(), node_postprocessors=[RayragPostprocessor(WORDS)])

    reply = engine.query("What is the harbour made of?")  # this model replies with its prompt

    assert [hit.node.metadata["llm_verdict"] for hit in reply.source_nodes] == ["human"]
    assert HUMAN in str(reply) and "We delve" not in str(reply) and "llm_" not in str(reply)
