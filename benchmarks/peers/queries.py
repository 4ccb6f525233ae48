"""Answers a file of lines `id<TAB>words` with a search library: `python -m peers.queries TOOL INDEX QUERIES`."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

TOP = 10

type Hits = list[tuple[str, float]]


def index_with_tantivy(document_batches: Iterable[Iterable[Sequence[str]]], directory: str, tokenizer: str) -> None:
    """Write one segment for each batch, with positions."""
    import tantivy

    schema = tantivy.SchemaBuilder().add_text_field("id", stored=True, tokenizer_name="raw")
    index = tantivy.Index(schema.add_text_field("text", tokenizer_name=tokenizer).build(), path=directory)
    for documents in document_batches:
        writer = index.writer(heap_size=3_000_000_000, num_threads=1)
        for doc_id, text in documents:
            writer.add_document(tantivy.Document(id=doc_id, text=text))
        writer.commit()
        writer.wait_merging_threads()


def open_tantivy(directory: str) -> Callable[..., Hits]:
    import tantivy

    index = tantivy.Index.open(directory)
    searcher = index.searcher()

    def run_query(text: str, top: int = TOP) -> Hits:
        if text.endswith("*"):  # its query parser has no prefix of a single word
            query = tantivy.Query.regex_query(index.schema, "text", f"{text[:-1]}.*")
        else:
            query = index.parse_query(text, ["text"])
        hits = searcher.search(query, top, count=False).hits
        return [(searcher.doc(address)["id"][0], score) for score, address in hits]

    return run_query


def index_with_bm25s(documents: Iterable[Sequence[str]], directory: str) -> None:
    import bm25s

    doc_ids, texts = zip(*documents, strict=True)
    retriever = bm25s.BM25(k1=1.2)
    retriever.index(_tokenize_with_bm25s(texts), show_progress=False)
    retriever.save(directory, show_progress=False)
    with open(f"{directory}/ids.txt", "w") as file:
        file.write("\n".join(doc_ids))


def _tokenize_with_bm25s(texts: Sequence[str]) -> Any:
    import bm25s

    return bm25s.tokenize(list(texts), token_pattern=r"\w+", stopwords=None, show_progress=False)


def _iter_bm25s_hits(directory: str, texts: Sequence[str]) -> Iterator[Hits]:
    import bm25s

    retriever = bm25s.BM25.load(directory, mmap=True, override_params={"backend": "numba"})
    with open(f"{directory}/ids.txt") as file:
        doc_ids = file.read().split("\n")
    numbers, scores = retriever.retrieve(_tokenize_with_bm25s(texts), k=TOP, n_threads=-1, show_progress=False)
    for query_numbers, query_scores in zip(numbers.tolist(), scores.tolist(), strict=True):
        yield [(doc_ids[number], score) for number, score in zip(query_numbers, query_scores, strict=True)]


def main(tool: str, directory: str, query_path: str) -> None:
    with open(query_path) as file:
        query_ids, texts = zip(*(line.rstrip("\n").split("\t") for line in file), strict=True)
    hit_lists = map(open_tantivy(directory), texts) if tool == "tantivy" else _iter_bm25s_hits(directory, texts)
    for query_id, hits in zip(query_ids, hit_lists, strict=True):
        sys.stdout.writelines(f"{query_id}\t{rank}\t{doc}\t{score}\n" for rank, (doc, score) in enumerate(hits, 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
