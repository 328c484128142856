"""The three questions that the terminal and the page answer first."""

from __future__ import annotations

from feedline.bench.results_ranking import Results

WAIT, DO, SURE = "Will my accelerator wait?", "What should I do?", "How sure is that?"
OFFER = "Faster, if the data may change"


def answers(results: Results) -> dict[str, list[str]]:
    """The lines under each question. The first results of version 1 answer only one."""
    advice = results["recommendation"]
    if "answers" not in advice:
        return {DO: advice["summary"]}
    wait, do, sure = (advice["answers"][name] for name in ("wait", "do", "sure"))
    if check := results.get("check"):
        sure = [*check["summary"], *(line for line in sure if "--check" not in line)]
    return {WAIT: wait, DO: do, SURE: sure}
