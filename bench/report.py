"""What a measure gives: a table of numbers, which is shown as text or as JSON."""

from dataclasses import dataclass

from examples.harness.figures import format_table


@dataclass(frozen=True)
class Report:
    title: str
    rows: dict[str, dict[str, float]]  # By row, then by column. A column's name holds its unit.

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        rows = [
            [name, *(f"{row[column]:.2f}" if column in row else "" for column in columns)]
            for name, row in self.rows.items()
        ]
        return f"{self.title}\n{format_table([['', *columns], *rows])}"
