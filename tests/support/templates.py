"""Small chat templates, each with the faults or demands of a published family."""

XML_CALLS = (
    "{% for c in m.tool_calls %}<tool_call><function={{ c.function.name }}>"
    "{% for key, value in c.function.arguments | items %}"
    "<parameter={{ key }}>{{ value }}</parameter>{% endfor %}</function></tool_call>{% endfor %}"
)
JSON_CALLS = (
    "{% for c in m.tool_calls %}<tool_call>{{ c.function.name }}"
    "{% set given = c.function.arguments %}{{ given if given is string else given | tojson }}"
    "</tool_call>{% endfor %}"
)
_TOOLS = "{{ tools | tojson if tools }}"


def turns(body, before="", which="messages"):
    """A template that writes `(role:body)` for each message `m`."""
    return f"{before}{{% for m in {which} %}}({{{{ m.role }}}}:{body}){{% endfor %}}"


def _alternation(which):
    return (
        f"{{% for m in {which} %}}{{% if m.role != loop.cycle('user', 'assistant') %}}"
        "{{ raise_exception('Roles must alternate') }}{% endif %}{% endfor %}"
    )


_AFTER_SYSTEM = "{% set rest = messages[1:] if messages[0].role == 'system' else messages %}"
_PARTS = "{% for p in m.content %}{{ p.text if p.type == 'text' else IMAGE }}{% endfor %}"

FAULTY = {
    "shows everything": turns("{{ m.name }}{{ m.content }}" + JSON_CALLS, _TOOLS),
    "alternates and has no system role": turns("{{ m.content }}", _alternation("messages")),
    "keeps only the last system message": turns(
        "{{ m.content }}",
        "{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | list | last"
        " | default('') }}",
        "messages if m.role != 'system'",
    ),
    # As Mistral Nemo: the system prompt needs a user to speak last, and calls hide their text.
    "puts the system prompt last": turns(
        "{{ tools | tojson if tools and m == asked | last }}"
        "{{ messages[0].content ~ '\n\n' if loop.last and m.role == 'user' and rest != messages }}"
        "{% for c in m.tool_calls %}{{ raise_exception('Bad id') if c.id | length != 9 }}"
        "[TOOL_CALLS]{{ c.function | tojson }}{% else %}{{ m.content }}{% endfor %}",
        _AFTER_SYSTEM
        + "{% set asked = rest | selectattr('role', 'eq', 'user') | list %}"
        + _alternation("rest if m.role != 'tool' and not m.tool_calls"),
        "rest",
    ),
    "takes one call, without text": turns(
        "{{ raise_exception('One call at a time') if m.tool_calls | length > 1 }}"
        "{% for c in m.tool_calls %}<|python_tag|>{{ c.function | tojson }}"
        "{% else %}{{ m.content | tojson if m.role == 'tool' else m.content | trim }}{% endfor %}",
        _TOOLS,
    ),
    "lists tools but drops calls": turns(
        "{{ m.content | replace('/no_think', '') if m.role != 'system' or loop.first }}",
        _TOOLS
        + "{{ 'Use <tool_call>' if tools }}{{ 'Fast' if '/no_think' in messages[0].content }}",
    ),
    "lists only the tools' names": turns(
        "{{ m.content }}" + JSON_CALLS,
        "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}",
    ),
    "drops results": turns("{{ m.content if m.role != 'tool' }}" + JSON_CALLS, _TOOLS),
    "needs arguments to be an object": turns("{{ m.content }}" + XML_CALLS, _TOOLS),
    "cuts at the end of a thought": turns("{{ m.content.split('</think>')[-1] }}"),
    "cuts a thought out of the middle": turns(
        "{{ m.content.partition('<think>')[0] }}{{ m.content.partition('</think>')[2] "
        "if '<think>' in m.content }}"
    ),
    "reads only lists": turns(_PARTS.replace("IMAGE", "'<image>'")),
    "reads only the first text": turns(
        "{{ '<image>' * m.content | selectattr('type', 'eq', 'image') | list | length }}"
        "{{ m.content | selectattr('type', 'eq', 'text') | map(attribute='text') | first }}"
    ),
    "shows only the user's images": turns(
        _PARTS.replace("IMAGE", "'<image>' * (m.role == 'user')")
        + "{{ '\n' if m.content and m.tool_calls }}"
        + JSON_CALLS,
        _TOOLS,
    ),
}
