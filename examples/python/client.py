"""Find an agent, delegate a message to it, and watch the task end.

examples/generate python
python3 examples/python/client.py weather "Rain today?"
"""

import os
import sys

import grpc

from sideclaw.v1 import delegate_pb2, delegate_pb2_grpc, search_pb2, search_pb2_grpc, task_pb2, task_pb2_grpc


def ask(channel: grpc.Channel, query: str, message: str) -> None:
    token: str | None = os.environ.get("SIDECLAW_TOKEN")
    metadata: list[tuple[str, str]] = [("authorization", f"Bearer {token}")] if token else []

    found: search_pb2.SearchResponse = search_pb2_grpc.SearchServiceStub(channel).Search(
        search_pb2.SearchRequest(query=query, limit=1), metadata=metadata
    )
    if not found.agents or not found.agents[0].skills:
        sys.exit("no agent offers that")
    agent = found.agents[0]
    # Strangers write these texts; !r keeps their control characters from the terminal.
    print(f"asking {agent.name!r}", flush=True)

    request = delegate_pb2.DelegateRequest(
        agent_id=agent.name, skill_id=agent.best_skill_id or agent.skills[0].id, message=message, return_immediately=True
    )
    started: delegate_pb2.DelegateResponse = delegate_pb2_grpc.DelegateServiceStub(channel).Delegate(request, metadata=metadata)

    tasks = task_pb2_grpc.TaskServiceStub(channel)
    for event in tasks.WatchTasks(task_pb2.WatchTasksRequest(id=started.id), metadata=metadata):
        if event.HasField("task"):
            print(f"{event.task.state} {event.task.error or event.task.answer!r}", flush=True)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: client.py QUERY MESSAGE")
    url: str = os.environ.get("SIDECLAW_URL") or "http://127.0.0.1:19791"
    with grpc.insecure_channel(url.removeprefix("http://")) as channel:
        try:
            ask(channel, sys.argv[1], sys.argv[2])
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
