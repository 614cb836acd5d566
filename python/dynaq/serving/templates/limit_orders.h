{% set terms = saved.terms %}
#include "dynaq_limit_orders.h"

static const int32_t {{ name }}_placements[] = {
{% for row in saved.placements.ravel().tolist() | batch(20) %}
    {{ row | join(", ") }},
{% endfor %}
};

static const dynaq_limit_policy {{ name }} = {
    {{ terms.sign }}, {{ shape[0] }}, {{ shape[2] }}, {{ "{" }}{{ saved.grid.shape | join(", ") }}}, {{ terms.ticks_per_unit }}, {{ terms.depth }},
    {{ name }}_edges, {{ name }}_positions, {{ name }}_actions, {{ name }}_placements,
};

