"""An answer as it is written: python sglang_stream.py URL"""

import sys

import sglang as sgl


@sgl.function
def ask(s, question):
    s += sgl.user(question)
    s += sgl.assistant(sgl.gen("answer", max_tokens=16, temperature=0))


if __name__ == "__main__":
    sgl.set_default_backend(sgl.RuntimeEndpoint(sys.argv[1]))
    for piece in ask.run(question="What is the capital of France?", stream=True).text_iter():
        print(piece, end="", flush=True)
