"""A pattern that needs more room than the context has left: python sglang_regex.py URL"""

import sys

import sglang as sgl

PATTERN = r"([0-9]{1,3} green bottles, and the song goes on as it did before\. ){10000}"


@sgl.function
def sing(s, beginning):
    s += beginning + sgl.gen("song", regex=PATTERN, max_tokens=1_000_000, temperature=0)


if __name__ == "__main__":
    sgl.set_default_backend(sgl.RuntimeEndpoint(sys.argv[1]))
    state = sing.run(beginning="A counting song: ")
    print(state["song"][:200])
    print(state.get_meta_info("song"))
