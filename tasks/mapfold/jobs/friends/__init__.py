"""The `common_friends` job: the common neighbors of each pair of people in a graph."""

from collections.abc import Mapping
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from mapfold.spec.job import Job
from mapfold.spec.params import (
    ColumnNames,
    HadoopExports,
    TableParams,
    define_column_option,
    define_exports_option,
    define_max_pairs_option,
    option,
)


class FriendParams(TableParams):
    CLASSIC_DEFAULTS: ClassVar[Mapping[str, object]] = {"direction": "listed_by"}

    layout: Literal["edges", "adjacency"] | None = option(
        None,
        "Without a header. `edges`: two names, then data such as weights. `adjacency`: a person, then friends. "
        "Default: detected per file.",
        "Input",
    )
    source_column: ColumnNames = define_column_option("people")
    target_column: ColumnNames = define_column_option("their friends")
    bipartite: bool = option(
        False,
        "The two columns are different kinds of thing, such as users and items, even where their ids are equal. "
        "Pairs are of the first kind.",
    )
    direction: Literal["mutual", "listed_by", "lists"] = option(
        "mutual",
        "`mutual`: edges are undirected. `listed_by`: a common friend lists both people. "
        "`lists`: both people list the friend.",
    )
    pairs: Literal["all", "friends", "strangers"] = option(
        "all", "Keep all pairs, only those with an edge in either direction, or only those without an edge."
    )
    min_count: int = option(1, "Drop pairs with fewer common friends.", ge=1, le=2**31)
    counts_only: bool = option(False, "Omit the column `friends`.")
    similarity: Literal["jaccard", "adamic_adar"] | None = option(
        None, "Add the column `score`: the Jaccard coefficient or the Adamic-Adar index."
    )
    top: int | None = option(
        None, "Keep only each person's K best pairs: by `score` with `similarity`, or else by `count`.", ge=1, le=2**31
    )
    max_pairs: int = define_max_pairs_option()
    exports: HadoopExports = define_exports_option()

    @model_validator(mode="after")
    def _validate_bipartite(self) -> Self:
        if self.bipartite and self.pairs == "friends":
            raise ValueError("`pairs` cannot be friends with `bipartite`: no edge joins two things of one kind.")
        if self.bipartite and self.direction == "listed_by" and not self.classic:
            raise ValueError(
                "`direction` cannot be listed_by with `bipartite`. "
                "For pairs of the second kind, swap `source_column` and `target_column`."
            )
        return self


JOB = Job(
    name="common_friends",
    summary="The common friends of every pair of people who have any.",
    details="Reads lines `person friend friend ...`, an edge list, Matrix Market or a table. "
    "Publishes `result(a, b, count, friends)`, and with `similarity` the column `score`.",
    params=FriendParams,
    package=__name__,
)
