"""The command line with a stubbed resolver, so that no URL that a test makes up is contacted.

Every host is at a loopback address, which the gateway refuses by default.
"""

from ipaddress import ip_address

from radixq.main import main
from radixq_gateway.outbound import Outbound, is_public


async def resolve(_host):
    return [ip_address("127.0.0.1")]


if __name__ == "__main__":
    Outbound.within = lambda _limits: Outbound(is_public, resolve)
    main()
