// A streamed chat completion, as its chunks.

import { ApiError, call } from "../api.js";

export async function* chunksOf(body, signal) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await call("v1/chat/completions", { body: streamed, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    signal.throwIfAborted();
    if (done) throw new ApiError({ message: "The connection was lost before the answer ended." });
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(chunk.error);
      yield chunk;
    }
  }
}
