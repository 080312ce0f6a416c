"""What a request holds of the gateway's budgets, until it lets go or has been answered."""

from contextlib import AsyncExitStack

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from radixq_gateway.fair_budget import FairBudget


async def hold(request: Request, budget: FairBudget, amount: int) -> None:
    holdings: AsyncExitStack = request.scope.setdefault("holdings", AsyncExitStack())
    await holdings.enter_async_context(budget.holding(request.scope["user"].tenant, amount))


async def let_go(scope: Scope) -> None:
    if holdings := scope.pop("holdings", None):
        await holdings.aclose()


class Holdings:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        finally:
            await let_go(scope)
