"""The grammar of a tool's `input`. It is parsed and written anew, so it names nothing of ours."""
