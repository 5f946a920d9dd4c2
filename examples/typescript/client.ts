// Finds an agent, delegates a message to it, and watches the task end.
//
//   examples/generate typescript
//   node examples/typescript/client.ts weather "Rain today?"
import { createClient, ConnectError, type CallOptions } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { DelegateService } from "./gen/sideclaw/v1/delegate_pb.js";
import { SearchService } from "./gen/sideclaw/v1/search_pb.js";
import { TaskService } from "./gen/sideclaw/v1/task_pb.js";

async function ask(query: string, message: string): Promise<void> {
  const transport = createGrpcTransport({ baseUrl: process.env.SIDECLAW_URL || "http://127.0.0.1:19791" });
  const token = process.env.SIDECLAW_TOKEN;
  const options: CallOptions = token ? { headers: { authorization: `Bearer ${token}` } } : {};

  const found = await createClient(SearchService, transport).search({ query, limit: 1 }, options);
  const agent = found.agents.at(0);
  if (!agent?.skills.length) {
    throw new Error("no agent offers that");
  }
  // Strangers write these texts; %O keeps their control characters from the terminal.
  console.log("asking %O", agent.name);

  const started = await createClient(DelegateService, transport).delegate(
    { agentId: agent.name, skillId: agent.bestSkillId || agent.skills[0].id, message, returnImmediately: true },
    options,
  );

  for await (const { task } of createClient(TaskService, transport).watchTasks({ id: started.id }, options)) {
    if (task) {
      console.log("%s %O", task.state, task.error || task.answer);
    }
  }
}

if (process.argv.length !== 4) {
  console.error("usage: node client.ts QUERY MESSAGE");
  process.exit(1);
}
await ask(process.argv[2], process.argv[3]).catch((error: unknown) => {
  console.error(ConnectError.from(error).message);
  process.exit(1);
});
