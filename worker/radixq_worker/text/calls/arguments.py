"""The grammar of a call's arguments, in the formats that write them as JSON."""

import json

from radixq_shared.jobs import Tool
from radixq_worker.text.input_grammars.tool_input import INPUT, ToolInput
from radixq_worker.text.lark_rules import Rules, json_rule, literal
from radixq_worker.text.schemas.preparation import arguments_schema


def arguments_rule(rules: Rules, tool: Tool) -> str:
    if tool.grammar is None:
        return rules.add(json_rule(arguments_schema(tool), tool.strict))
    value = ToolInput(tool, tool.grammar).json_string(rules)
    return rules.add(f'"{{" {literal(json.dumps(INPUT))} ": " {value} "}}"')
