"""An engine ends quietly when its service is gone."""

import socket
import subprocess

from radixq_shared.jobs import Sampling
from radixq_shared.settings import LogSettings, WorkerSettings
from radixq_worker.engine.protocol import FRAME_LENGTH, LoadModel, Request, frame
from radixq_worker.service.engine_client.client import COMMAND
from tests.support.engines import PIXELS


def test_a_write_to_a_lost_service_is_not_a_crash(tiny_model):
    service, theirs = socket.socketpair()
    socket.send_fds(service, [b"\0"], [PIXELS.fd])
    command = [*COMMAND, LogSettings().model_dump_json(), str(theirs.fileno())]
    with theirs:
        engine = subprocess.Popen(
            command, pass_fds=[theirs.fileno()], stderr=subprocess.PIPE, text=True
        )
    with engine, service:
        settings = WorkerSettings(device="cpu").model_dump_json()
        service.sendall(frame(LoadModel(str(tiny_model("llama")), settings)))
        assert service.recv(FRAME_LENGTH.size)  # it has loaded
        # A killed service closes both directions. With only this one, the write always fails first.
        service.shutdown(socket.SHUT_RD)
        request = Request(first_id=0, token_ids=[5], max_tokens=1, sampling=Sampling())
        service.sendall(frame(request))
        _, log = engine.communicate(timeout=60)
    assert "Traceback" not in log, log
    assert engine.returncode == 0
