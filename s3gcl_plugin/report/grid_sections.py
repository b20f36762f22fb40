"""The sections that compare the points of a grid. No test metric selects a point."""

from collections import defaultdict
from collections.abc import Iterator

from s3gcl_plugin.report.comparison import Column, build_comparison_tables, collect_columns
from s3gcl_plugin.report.grid import Grid, Ranking
from s3gcl_plugin.report.plots import LineChart, plot_grid_scores, plot_lines
from s3gcl_plugin.report.section import Section, Table

_MAX_VISIBLE_POINTS = 10


def build_grid_sections(grid: Grid) -> Iterator[Section]:
    """Yield any unfinished points and comparison, the effect of each key, and the rankings."""
    if grid.unfinished:
        yield _build_unfinished_section(grid)
    if grid.is_comparison:
        yield from _build_comparison_sections(grid)
    metrics = {ranking.metric for ranking in grid.rankings}
    if len(metrics) == 1 and grid.find_varied_keys(grid.points):
        yield _build_effect_section(grid)
    tables = [table for ranking in grid.rankings for table in _build_ranking_tables(grid, ranking)]
    first_ranking = grid.rankings[0]
    text = (
        f"The following sections describe the best point on {first_ranking.dataset}: "
        f"{first_ranking.points[0].name}."
    )
    yield Section("Ranking", text, tables=tables)


def _build_unfinished_section(grid: Grid) -> Section:
    text = (
        f"{len(grid.unfinished)} of the points failed, did not finish or ran on older data. "
        "They are omitted."
    )
    table = Table(["Point", "Reason"], list(grid.unfinished.items()), "Show them")
    return Section("Unfinished points", text, tables=[table], is_warning=True)


def _build_comparison_sections(grid: Grid) -> Iterator[Section]:
    tables = build_comparison_tables(grid)
    if tables:
        text = "A method with several points on a data set has its best one on validation."
        yield Section("Methods by data sets", text, tables=tables)
    charts = _collect_line_charts(collect_columns(grid))
    if charts:
        text = "Lines are the means of the test scores, and bands are the ranges of the runs."
        yield Section("Methods as the data changes", text, plot_lines(charts))


def _collect_line_charts(columns: list[Column]) -> list[LineChart]:
    """Return a chart for each series of data sets that differ only in one numeric key."""
    series: dict[tuple, dict[float, Column]] = defaultdict(dict)
    for column in columns:
        for key, value in column.dataset.conditions:
            if type(value) in (int, float):
                other_conditions = [item for item in column.dataset.conditions if item[0] != key]
                dataset = column.dataset._replace(conditions=tuple(other_conditions))
                series[dataset, key, column.metric][value] = column

    charts = []
    for (dataset, key, metric), columns_by_value in series.items():
        if len(columns_by_value) > 1:
            chart = LineChart(str(dataset), key, metric, defaultdict(dict))
            for value, column in sorted(columns_by_value.items()):
                for method, scores in column.scores.items():
                    chart.lines[method][value] = scores
            charts.append(chart)
    return charts


def _build_effect_section(grid: Grid) -> Section:
    metric = grid.rankings[0].metric
    scores = {key: grid.group_scores(key, metric) for key in grid.find_varied_keys(grid.points)}
    text = "A grey marker is one point of the grid. The line connects the means at each value."
    return Section("Each option's effect", text, plot_grid_scores(scores, metric))


def _build_ranking_tables(grid: Grid, ranking: Ranking) -> Iterator[Table]:
    keys = grid.find_varied_keys(ranking.points)
    metric = ranking.metric
    header = ["Rank", *keys, "Runs", f"{metric.label}, validation"]
    rows = []
    for rank, point in enumerate(ranking.points, start=1):
        labels = [grid.get_label(point, key) for key in keys]
        score = metric.format_values(point.get_best_values("val", metric))
        rows.append([rank, *labels, len(point.runs), score])

    yield Table(header, rows[:_MAX_VISIBLE_POINTS], caption=str(ranking.dataset))
    collapsed_rows = rows[_MAX_VISIBLE_POINTS:]
    if collapsed_rows:
        yield Table(header, collapsed_rows, f"Show the other {len(collapsed_rows)}")
