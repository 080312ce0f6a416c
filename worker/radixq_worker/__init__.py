"""From jobs to tokens: the service, and the engine that it runs in a child process."""
