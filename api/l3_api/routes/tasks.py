"""This route describes the tasks and their methods."""

from fastapi import APIRouter

from l3.client.views import Page, TaskView
from l3.service.tasks import task_views

router = APIRouter(prefix="/v1/tasks", tags=["tasks"])


@router.get("")
def list_tasks() -> Page[TaskView]:
    """List every task with what it declares, and the schema of each method's settings."""
    return Page(items=task_views(), next=None)
