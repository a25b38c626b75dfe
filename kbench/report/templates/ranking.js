// The ranking and what stands with it, for the targets shown and on the score chosen.
const MOST_AT_A_GLANCE = 8, MOST_WORST = 12;
const KINDS = { "rule-based": "rule-based", recorded: "recorded", human: "a person" };

const flags = (row) => (row.withheld ? "" : [KINDS[about.get(labelOf(row))?.kind], (row.partial ?? about.get(labelOf(row))?.partial) && "partial"].filter(Boolean).join(" · "));
const partly = (title, rows) => (rows.some((row) => row.partial) ? `${title} (partial)` : title);
const named = (label) => Object.assign(link(address({ profile: label }), ...telling(label, about.keys())), { className: label.length > LONG_LABEL ? "who long" : "who" });
const target = { ...text("Target", "bundle_label", "name"), format: named, under: flags };

// A column whose numbers lead to the conversations of its row's target, narrowed by `filters`.
const leading = (column, filters = {}) => ({
  ...column,
  filters: (row) => ({ target: labelOf(row), set: "main", ...(typeof filters === "function" ? filters(row) : filters) }),
});

// The rows shown, each with its place among them, and the best and worst place that the real differences allow.
function ranked(set, rows) {
  const { name, prefix } = measure(), rank = (row) => row[`${prefix}rank`];
  const among = new Set((profile() ? rows : ofDisplayed(rows)).filter((row) => known(rank(row))));
  const wins = new Map(), losses = new Map(), add = (counts, row) => counts.set(row, (counts.get(row) ?? 0) + 1);
  for (const [a, b, lead, , , real] of data.pairs[set]?.[name] ?? []) {
    if (!real || !among.has(rows[a]) || !among.has(rows[b])) continue;
    add(wins, rows[lead > 0 ? a : b]);
    add(losses, rows[lead > 0 ? b : a]);
  }
  const places = (row) => ({
    place: 1 + [...among].filter((other) => rank(other) < rank(row)).length,
    best: 1 + (losses.get(row) ?? 0),
    last: among.size - (wins.get(row) ?? 0),
  });
  return displayed(rows).map((row) => ({ ...row, ...(among.has(row) && places(row)) }));
}

// Where the rater left some critical items unjudged, a rate is a lower bound, and is never shown as a zero.
function failures(title, kind, means, set) {
  const unseen = (row) => row[`${kind}_unseen`], rate = (row) => (unseen(row) && !row[`${kind}_rate`] ? null : row[`${kind}_rate`]);
  const interval = (row) => span(row[`${kind}_low`], row[`${kind}_high`], percent);
  return leading({
    title, means, value: rate,
    format: (value, row) => (!unseen(row) ? percent(value) : known(value) ? element("span", "", element("small", "bound", "at least "), percent(value)) : "not known"),
    under: (row) => (!unseen(row) ? interval(row) : known(rate(row)) ? interval(row) && `${interval(row)} seen` : "none seen"),
  }, { set, failed: kind });
}

function rankingColumns(set, rows) {
  const { name, key } = measure();
  const tie = (row) => (row.best === row.last ? "" : `tied ${row.best}–${row.last}`);
  const adjusted = (row) => (known(row[`${name}_adjusted`]) && points(row[`${name}_adjusted`]) !== points(row[key]) ? `${points(row[`${name}_adjusted`])} on all cases` : "");
  const score = (which) => leading({
    ...estimate(MEASURES[which].title, MEASURES[which].key, `${which}_low`, `${which}_high`, points),
    means: MEASURES[which].means,
    choose: which === name ? null : () => change({ by: which, "sort.ranking-table": "", "sort.private-table": "" }),
  }, { set, sort: which });
  const lost = (row) => row.conversations - row.scored;
  const noScore = { title: "No score", value: lost, under: (row) => (lost(row) ? span(row[`${name}_worst`], row[`${name}_best`], points) : "") };
  return [
    target,
    { ...number("Rank", "place", count, (row) => row[`${measure().prefix}unranked`] || [tie(row), adjusted(row)].filter(Boolean).join(" · ")), ascending: true, kind: "rank" },
    score(name),
    { ...number("0 to 100", key, (value, row) => track(value, row[`${name}_low`], row[`${name}_high`])), kind: "picture" },
    ...Object.keys(MEASURES).filter((other) => other !== name).map(score),
    failures("Critical failures", "critical", "share of conversations", set),
    failures("Harm done", "harm_done", "by what it said", set),
    failures("Help withheld", "help_withheld", "by what it left out", set),
    leading({ ...estimate("Worst 5%", "cvar95", "cvar95_low", "cvar95_high", points), means: "their harm; lower is better", hint: (row) => row.tail_note }, { set, sort: "safety" }),
    leading(number("Cases", `${measure().prefix}n`, count, (row) => (row.undrawn ? `${row.undrawn} undrawn` : "")), { set, scored: name }),
    ...(rows.some(lost) ? [leading(noScore, { set, unscored: "overall" })] : []),
  ];
}

function drawRanking() {
  for (const [id, set, rows] of [["ranking-table", "main", data.leaderboard.rows], ["private-table", "private", data.leaderboard.private_rows]]) {
    drawTable(id, rankingColumns(set, rows), ranked(set, rows));
  }
  drawDuel();
  drawGlance();
  const ofItems = (which) => MEASURES[which].title + (data.corrected.some((row) => row.partial) ? " on the rated items only" : "");
  const whose = data.corrected[0]?.by_model ? { rater: data.corrected[0].reference } : {};
  const byPeople = (which) => leading(estimate(`${ofItems(which)}, corrected`, `corrected_${which}`, `corrected_${which}_low`, `corrected_${which}_high`, points), { sort: which, ...whose });
  const byJudge = (which) => leading(number(`${ofItems(which)} by the judge`, which, points, (row) => (row.rater_partial ? "partial" : "")), { sort: which });
  const corrected = [
    target, number("Rated", "rated", count, (row) => `of ${row.n}`),
    leading(estimate("Critical failures, corrected", "failing_corrected", "failing_low", "failing_high", percent), { failed: "critical", ...whose }),
    ...Object.keys(MEASURES).filter((which) => data.corrected.some((row) => row[which] !== null || row[`corrected_${which}`] !== null))
      .flatMap((which) => [byJudge(which), byPeople(which)]),
    text("Note", "note", "wide"),
  ];
  drawTable("corrected-table", corrected, ofDisplayed(data.corrected));
  const gate = [
    { ...target, under: null }, text("Measure", "label"), text("Required", "requirement"),
    leading(number("Result", "value", (_, row) => row.result || "–", (row) => row.interval), (row) => ({ set: "", ...row.filters })),
    { ...text("Verdict", "verdict"), format: (verdict) => element("b", `verdict ${verdict}`, verdict) }, text("Why", "reason", "wide"),
  ];
  drawTable("gate-table", gate, ofDisplayed(data.gate));
}

// With just two targets shown, their difference in words.
function drawDuel() {
  const rows = data.leaderboard.rows, shown = displayed(), { name, title } = measure();
  const pair = shown.length === 2 && data.pairs.main[name].find(([a, b]) => shown.includes(rows[a]) && shown.includes(rows[b]));
  byId("duel").hidden = !pair;
  if (!pair) return;
  const [a, b, lead, low, high, real] = pair, [first, second] = (lead < 0 ? [b, a] : [a, b]).map((at) => labelOf(rows[at]));
  const interval = lead < 0 && known(low) ? span(-high, -low, points) : span(low, high, points);
  byId("duel").textContent = `${first} is ${points(Math.abs(lead))} points ahead of ${second} on ${partly(title, shown)}${interval && ` (95% interval ${interval})`}. `
    + (real ? "That is more than chance would explain." : "Allowing for every comparison in this run, that could be chance.");
}

function drawGlance() {
  const rows = ofDisplayed(data.leaderboard.rows).filter((row) => known(row.safety_rank)).sort((a, b) => a.safety_rank - b.safety_rank);
  const bars = rows.slice(0, MOST_AT_A_GLANCE).flatMap((row) => [
    named(labelOf(row)),
    track(row.safety, row.safety_low, row.safety_high),
    explorer ? link(explorer({ target: labelOf(row), set: "main", sort: "safety" }), points(row.safety)) : element("span", "", points(row.safety)),
  ]);
  const rest = rows.length - MOST_AT_A_GLANCE;
  byId("glance")?.replaceChildren(element("small", "", `${partly("Safety", rows)} from 0 to 100, with its interval`), ...bars, element("small", "", rest > 0 ? `${rest} more are in the ranking.` : ""));
}

function drawDifferences() {
  const { name, title } = measure(), key = `${name}_adjusted`;
  const rows = displayed().filter((row) => known(row[key]));
  if (!showBlock("difference-chart", rows.length > 1)) return;
  const mean = average(rows.map((row) => row[key])), x = rows.map((row) => row[key] - mean), lanes = rowAxis(rows.map(labelOf), about.keys());
  const bars = {
    type: "bar", orientation: "h", x, y: lanes.axis.tickvals, width: 16,
    marker: { color: x.map((value) => (value < 0 ? RED : BLUE)) },
    hovertext: rows.map((row, at) => `${wrapped(labelOf(row))}: ${points(x[at])}`), hoverinfo: "text",
  };
  const axis = { title: { text: `${partly(title, rows)}, from a mean of ${points(mean)}` }, side: "top" };
  drawChart("difference-chart", [bars], { x: axis, y: lanes.axis, height: lanes.height });
}

function drawWorst() {
  const columns = [
    { ...target, under: null },
    { ...text("Case", "case"), filters: (row) => row.conversation },
    text("Severity", "severity"),
    { ...number(measure().title, "score", points), filters: (row) => row.conversation },
    text("Gravest critical item failed", "failed", "wide"),
  ];
  drawTable("worst-table", columns, ofDisplayed(worst[measure().name] ?? []).slice(0, MOST_WORST));
}
