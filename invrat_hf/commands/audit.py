"""List the words and phrases whose link to the label differs between environments."""

import json
from dataclasses import dataclass, replace
from typing import Any

from ..data.reading import ReadOptions, Source
from ..errors import InvRatError, option, require_at_least
from ..evaluation.audit import audit
from ..reporting.highlights import printable
from .environment_options import EnvironmentOptions
from .labelled_file import FileOptions, command_line, plain_console, read_for_training
from .parsing import Parser

ENVIRONMENTS_SHOWN = 4
ADVICE = {
    "suspects": "The link of these cues to the label differs between environments, so training will push them out.",
    "no suspects": (
        "No cue's link to the label differs between environments by more than chance. A shortcut that is equally "
        "strong in all of them does not show here, and training keeps it: name any that you know with --suspect."
    ),
    "cues": (
        "Without environments the audit cannot tell cause from shortcut: these are only the strongest cues. The "
        "command below treats the first as a shortcut. If it is not one, give --suspect the pattern of one that is, "
        "or name environments with --env_column."
    ),
    "no cues": "Without environments the audit cannot tell cause from shortcut, and no cue is linked beyond chance.",
}


@dataclass
class AuditOptions(FileOptions):
    top: int = option(10, "How many to list at most.")
    false_discovery_rate: float = option(0.05, "The share of the cues found that may be due to chance.")

    def __post_init__(self) -> None:
        require_at_least("top", self.top, 1)
        if not 0 < self.false_discovery_rate < 1:
            raise InvRatError(f"--false_discovery_rate must be between 0 and 1, not {self.false_discovery_rate}.")


def main(arguments: list[str]) -> None:
    parser = Parser("audit", AuditOptions, ReadOptions, EnvironmentOptions, positionals=("file",), description=__doc__)
    options, reading, building, names = parser.parse(arguments)
    _, rows = read_for_training(
        Source(names.file, options.columns.expected, reading), options, building, needs_labels=True
    )
    report = audit(rows, options.top, options.false_discovery_rate)

    found, train = report["suspects"], ["train", "--train_file", names.file, "--output_dir", "model"]
    if not report["compares_environments"]:
        building = replace(EnvironmentOptions(), suspect=found[0]["pattern"] if found else None)
        train += [] if found else ["--objective", "rnp"]
    report["advice"] = ADVICE["no " * (not found) + ("suspects" if report["compares_environments"] else "cues")]
    report["next_command"] = command_line(train, options, reading, building)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _show(report)


def _show(report: dict[str, Any]) -> None:
    console = plain_console()
    console.print(
        f"Tested {report['cues_tested']:,} cues in {report['rows']:,} texts, at a false-discovery rate of "
        f"{100 * report['false_discovery_rate']:g}%.\n"
    )
    for place, cue in enumerate(report["suspects"], start=1):
        title = f"{place}. the {cue['kind']} {cue['text']!r}, in {cue['rows']:,} texts (q = {cue['q_value']:.1g})"
        console.print(printable(title), style="bold")
        details = [*_count_lines(cue["counts"]), *(f"e.g. {own['label']}: {own['text']}" for own in cue["examples"])]
        details += [f"pattern: {cue['pattern']}"] * (not report["compares_environments"])
        console.print("\n".join(f"   {printable(line)}" for line in details), soft_wrap=True)
    console.print(f"\n{report['advice']}")
    console.print(f"Next: {report['next_command']}", soft_wrap=True)


def _count_lines(counts: dict[str, dict[str, int]]) -> list[str]:
    """Of many environments, those that depart most from the cue's overall mix of labels."""
    overall = {label: sum(own[label] for own in counts.values()) for label in next(iter(counts.values()))}
    labels = sorted(overall, key=lambda label: -overall[label])[:5]

    def departure(name: str) -> float:
        size = sum(counts[name].values())
        return max(abs(counts[name][label] - size * overall[label] / sum(overall.values())) for label in labels)

    shown = sorted(sorted(counts, key=departure)[-ENVIRONMENTS_SHOWN:])
    lines = [f"{name}: " + ", ".join(f"{counts[name][label]:,} {label}" for label in labels) for name in shown]
    return lines + [f"({len(counts) - len(shown)} more environments under --json)"] * (len(counts) > len(shown))
