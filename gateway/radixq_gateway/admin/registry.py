"""The admin routes. Each module has a `router`, whose paths follow /admin."""

from fastapi import APIRouter

ROUTERS: tuple[APIRouter, ...] = ()
