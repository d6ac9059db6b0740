from fastapi import APIRouter

from l3 import catalog
from l3.service.views import Page, TaskView

router = APIRouter(prefix="/v1/tasks", tags=["tasks"])


@router.get("")
def list_tasks() -> Page[TaskView]:
    """Every task with its methods, those of plug-ins too."""
    found = {name: catalog.find_task(name) for name in catalog.task_names()}
    views = [
        TaskView(name=name, methods=list(task.methods), default_method=task.default_method)
        for name, task in found.items()
    ]
    return Page(items=views, next=None)
