"""The gateway's side of the job protocol: build a job, accept it, and follow it to its end."""
