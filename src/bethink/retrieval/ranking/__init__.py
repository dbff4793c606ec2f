"""Ranking: score each passage by how likely it is to be the evidence for a query.

1. `query.parse_query` finds the query's words, speakers and dates, and the kind of answer wanted.
2. `scan.Scan.shortlist` picks the most promising passages in one cheap pass over the whole scope.
3. `signals.gather_signals` measures each of them: its keywords, meaning, neighbours and date.
4. `ranker.all_features` turns those measurements into named features.
5. `ranker.Ranking` multiplies each feature by its weight in `weights.json`. The sum is the score.
6. `Ranking.follow_links` raises the journal entries that are linked to a good match.
7. `Ranking.select_by_odds_per_token` orders the passages for packing, favouring short ones.

After that, `context.beliefs` moves the evidence for an asked belief to just after the best passage.
"""
