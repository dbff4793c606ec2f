"""Beliefs: the probability of each value of an entity's attribute, given the claims about it.

**A belief is updated in `bayes_filter.py`, by `Track._apply_step`.** The mathematics is there too.

Only claims are stored. `Knowledge.subject` in `knowledge.py` computes a belief when it is read:

1. `entities.py` finds all the names of the entity, and `claims.py` loads their claims.
2. `timeline.build_timelines` turns the claims into steps, in the order in which they were true. It
   asks `values.py` which wordings mean the same value.
3. `bayes_filter.Track` applies each step. It fades the distribution by the attribute's half-life,
   which `half_life.py` learns, and then updates it by Bayes' rule.
4. `knowledge.Subject` presents the result as the `Belief`, `Delta` and `Conflict` of `records.py`.

`attributes.py` defines the attributes and the trust in each source, `observations.py` validates the
claims that callers make, and `identity.py` finds entities that should be merged.
"""
