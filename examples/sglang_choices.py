"""Fifty yes-or-no questions at once: python sglang_choices.py URL"""

import sys

import sglang as sgl

KINDS = ["an animal", "a fruit", "a colour", "a city", "a metal"]
THINGS = ["cat", "pear", "green", "Paris", "iron", "horse", "plum", "red", "Rome", "gold"]
QUESTIONS = [f"Is {thing} {kind}?" for kind in KINDS for thing in THINGS]


@sgl.function
def yes_or_no(s, question, method=sgl.token_length_normalized):
    s += f"Is a fig a fruit?\nY\nIs a dog a city?\nN\n{question}\n"
    s += sgl.gen("answer", choices=["Y", "N"], choices_method=method)


if __name__ == "__main__":
    sgl.set_default_backend(sgl.RuntimeEndpoint(sys.argv[1]))
    states = yes_or_no.run_batch([{"question": question} for question in QUESTIONS])
    for question, state in zip(QUESTIONS, states, strict=True):
        print(state["answer"], question)
