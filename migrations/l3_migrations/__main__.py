"""`python -m l3_migrations MESSAGE` drafts a migration from the changes to the tables."""

import sys

from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

from l3_migrations import alembic_config, upgrade

with create_engine("sqlite://").begin() as connection:
    upgrade(connection)
    config = alembic_config(connection)
    number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
    command.revision(config, " ".join(sys.argv[1:]), autogenerate=True, rev_id=f"{number:04}")
