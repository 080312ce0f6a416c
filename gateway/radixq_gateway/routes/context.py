"""How a route gets at its gateway."""

from fastapi import Request

from radixq_gateway.gateway import Gateway


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway
