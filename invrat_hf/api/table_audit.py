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
    rows: Dataset, data: Any, options: Any, named: list[str], model: Any, answerer: Any, max_calls: int
) -> dict[str, Any]:
    """Of standard rows, which were read from `data`. `named` are the columns whose proxies are wanted."""
    categorical = [*(options.categorical_columns or ()), *category_columns(data)]
    evidence = ColumnEvidence(rows, read_columns(rows, categorical))
    names = evidence.names
    places = [names.index(require_column(names, name, "suspect_column", "the table")) for name in named]
    suspects = column_suspects(evidence, places, options.false_discovery_rate)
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
        frame = data if isinstance(data, DataFrame) else DataFrame(evidence.loaded)  # a user's own keeps its types
        found |= try_columns(columns_read_by(model, frame, names), tried, answerer, max_calls)
        outcomes, unread = found.pop("outcomes"), {"changed": 0.0, "tests": {}}
        suspects = [suspect | outcomes.get(suspect["text"], unread) for suspect in suspects]
    return found | {"suspects": suspects[: options.top], "other_suspects": suspects[options.top :]}


def columns_read_by(model: Any, frame: DataFrame, features: list[str]) -> DataFrame:
    """An estimator gets the columns that it was fitted on."""
    names = {str(name): name for name in frame.columns}
    wanted = getattr(getattr(model, "__self__", model), "feature_names_in_", features)
    if missing := [name for name in wanted if name not in names]:
        raise InvRatError(f"The model reads the columns {missing[:10]}. Add them, and do not ignore them.")
    return frame[[names[name] for name in wanted]]
