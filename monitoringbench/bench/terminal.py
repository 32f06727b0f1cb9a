def print_scorecard(result):
    m = result.metrics
    print(
        m[(m.group == "")].drop(columns=["prevalence", "group", "note"]).to_string(),
        result.warnings,
        result.reading_notes,
        result.card.alpha,
    )
