/* A policy for dynaq.h, written by `dynaq export`.
{% if feed %}
 * Learned from {{ saved.training.n_bars }} bars, {{ saved.training.first | comment }} to {{ saved.training.last | comment }}.
 * Their fingerprint: {{ saved.training.fingerprint | comment }}
 * Its walk-forward verdict: {{ saved.verdict or "none was saved" }}
{% endif %}
 */
#ifndef DYNAQ_POLICY_{{ name | upper }}_H
#define DYNAQ_POLICY_{{ name | upper }}_H

#include "dynaq.h"

enum { {{ name | upper }}_PERIODS = {{ shape[0] }}, {{ name | upper }}_STATES = {{ shape[1] }}, {{ name | upper }}_POSITIONS = {{ shape[2] }} };

{% for type, part, numbers, per_row in [("double", "edges", edges, 4), ("double", "positions", levels, 8), ("uint8_t" if feed else "int32_t", "actions", actions, 20)] %}
static const {{ type }} {{ name }}_{{ part }}[] = {
{% for row in numbers | batch(per_row) %}
    {{ row | join(", ") }},
{% endfor %}
};

{% endfor %}
{% if feed %}
#define {{ name | upper }}_MEMORY {{ feed.indicators | length }} /* doubles, for dynaq_start */
#define {{ name | upper }}_INPUTS {{ feed.inputs | length }} /* doubles, for dynaq_on_bar */

static const dynaq_feature {{ name }}_features[] = {
{% for row in feed.table.features.tolist() %}
    {DYNAQ_{{ kinds[row[0]] | upper }}, {{ "{" }}{{ row[1:4] | join(", ") }}}, {{ row[4:] | join(", ") }}}, /* {{ features[loop.index0] | comment }} */
{% endfor %}
};

static const dynaq_policy {{ name }} = {
    {{ features | length }}, {{ shape[2] }}, {{ feed.needs_positive | int }}, {{ name }}_features, {{ name }}_edges, {{ name }}_positions, {{ name }}_actions,
{% set numbers = feed.table.baseline.tolist() %}
    {{ "{{" }}{{ numbers[:2] | join(", ") }}}, {{ "{" }}{{ numbers[2:5] | join(", ") }}}, {{ numbers[5:] | join(", ") }}},
};

{% endif %}
{% include saved.kind ~ ".h" ignore missing %}
#endif
