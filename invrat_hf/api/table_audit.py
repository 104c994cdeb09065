"""`audit` for a table."""

from typing import Any

from datasets import Dataset
from pandas import DataFrame, crosstab

from ..auditing.column_evidence import ColumnEvidence
from ..auditing.column_trials import try_columns
from ..auditing.columns import column_suspects
from ..data.columns import TABLE, require_column
from ..data.spooling import DESCRIBED_ROWS, sample_of, values
from ..errors import InvRatError
from ..model.configuration import InvRatConfig
from ..model.encoders.additive import AdditiveConfig
from ..model.inputs.binned_table import BinnedTableProcessor
from ..model.inputs.frames import category_columns
from ..model.inputs.table_columns import Reader, table_columns


def read_columns(rows: Dataset, categorical: list[str]) -> BinnedTableProcessor:
    """As an additive model would read these standard rows."""
    reader = Reader(drops_ids=False, binned=True)
    columns = table_columns(values(sample_of(rows, DESCRIBED_ROWS), TABLE), (), categorical, reader)
    return BinnedTableProcessor(InvRatConfig(encoder_config=AdditiveConfig(features=columns)))


def audit_table(
    rows: Dataset, data: Any, options: Any, named: str | None, model: Any, answerer: Any, max_calls: int
) -> dict[str, Any]:
    """Of standard rows, which were read from `data`. `named` is a column whose proxies are wanted."""
    categorical = [*(options.categorical_columns or ()), *category_columns(data)]
    evidence = ColumnEvidence(rows, read_columns(rows, categorical))
    names = evidence.names
    place = names.index(require_column(names, named, "suspect_column", "the table")) if named else None
    suspects = column_suspects(evidence, place, options.false_discovery_rate)
    suspects = [suspect for at, suspect in enumerate(suspects) if at < options.top or suspect["stands_out"]]
    totals = crosstab(evidence.environments, evidence.labels).set_axis(evidence.environment_names)
    found = {
        "compares_environments": len(evidence.environment_names) > 1,
        "rows": len(evidence.labels),
        "totals": totals.set_axis(evidence.classes, axis=1).to_dict("index"),
        "columns_tested": len(evidence.names),
        "false_discovery_rate": options.false_discovery_rate,
    }
    if model is not None:
        tried = [suspect["text"] for suspect in suspects]
        found |= try_columns(_frame_for(model, data, evidence), tried, answerer, max_calls)
        outcomes, unread = found.pop("outcomes"), {"changed": 0.0, "tests": {}}
        suspects = [suspect | outcomes.get(suspect["text"], unread) for suspect in suspects]
    return found | {"suspects": suspects[: options.top], "other_suspects": suspects[options.top :]}


def _frame_for(model: Any, data: Any, evidence: ColumnEvidence) -> DataFrame:
    """A user's own frame keeps its types. An estimator gets the columns that it was fitted on."""
    frame = data if isinstance(data, DataFrame) else DataFrame(evidence.loaded)
    names = {str(name): name for name in frame.columns}
    wanted = getattr(getattr(model, "__self__", model), "feature_names_in_", evidence.names)
    if missing := [name for name in wanted if name not in names]:
        raise InvRatError(f"The model reads the columns {missing[:10]}. Add them, and do not ignore them.")
    return frame[[names[name] for name in wanted]]
