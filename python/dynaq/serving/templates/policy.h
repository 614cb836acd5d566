/* A policy for dynaq.h, written by `dynaq export`.
 * Learned from {{ training.n_bars }} bars, {{ training.first | comment }} to {{ training.last | comment }}.
 * Their fingerprint: {{ training.fingerprint | comment }}
 */
#ifndef DYNAQ_POLICY_{{ name | upper }}_H
#define DYNAQ_POLICY_{{ name | upper }}_H

#include "dynaq.h"

#define {{ name | upper }}_MEMORY {{ n_memory }} /* doubles, for dynaq_start */
#define {{ name | upper }}_INPUTS {{ n_inputs }} /* doubles, for dynaq_on_bar */

static const dynaq_feature {{ name }}_features[] = {
{% for feature in features %}
    {DYNAQ_{{ feature.kind }}, {{ "{" }}{{ feature.fields[:3] | join(", ") }}}, {{ feature.fields[3:] | join(", ") }}}, /* {{ feature.name | comment }} */
{% endfor %}
};

static const double {{ name }}_edges[] = {
{% for row in edges | rows(4) %}
    {{ row }},
{% endfor %}
};

static const double {{ name }}_positions[] = {{ "{" }}{{ levels | join(", ") }}};

static const uint8_t {{ name }}_actions[] = {
{% for row in actions | rows(30) %}
    {{ row }},
{% endfor %}
};

static const dynaq_policy {{ name }} = {
    {{ features | length }}, {{ levels | length }}, {{ needs_positive }}, {{ name }}_features, {{ name }}_edges, {{ name }}_positions, {{ name }}_actions,
};

#endif
