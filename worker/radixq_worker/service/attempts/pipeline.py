"""What all of a worker's attempts share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from radixq_shared.fair_executor import FairExecutor
from radixq_worker.inputs.grammar_costs import GrammarCosts
from radixq_worker.service.engine_client.client import EngineClient

if TYPE_CHECKING:  # it imports torch, which nothing else here needs
    from radixq_worker.inputs.prompts import PromptEncoder


@dataclass(frozen=True)
class Pipeline:
    encoder: "PromptEncoder"
    executor: FairExecutor  # the threads that encode prompts
    engine: EngineClient
    grammar_costs: GrammarCosts = field(default_factory=GrammarCosts)
