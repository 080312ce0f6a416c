"""Two questions about each picture: python sglang_image_fork.py URL PICTURE..."""

import sys

import sglang as sgl

QUESTIONS = ["What colour is the shape?", "What shape is it?"]


@sgl.function
def describe(s, picture):
    s += sgl.user_begin() + sgl.image(picture)
    branches = s.fork(len(QUESTIONS))
    for branch, question in zip(branches, QUESTIONS, strict=True):
        branch += question + sgl.user_end()
        branch += sgl.assistant(sgl.gen("answer", max_tokens=8, temperature=0))
    return [branch["answer"] for branch in branches]


if __name__ == "__main__":
    url, *pictures = sys.argv[1:]
    sgl.set_default_backend(sgl.RuntimeEndpoint(url))
    print(describe.run(picture=pictures[0]).ret_value)
    for state in describe.run_batch([{"picture": picture} for picture in pictures]):
        print(state.ret_value)
