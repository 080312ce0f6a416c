"""Benchmarks. They measure; nothing here is a test."""
