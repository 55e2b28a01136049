"""Alembic runs this inside the transaction that `Database.setting_up` holds."""

from alembic import context

from jitwin.service.schema import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
