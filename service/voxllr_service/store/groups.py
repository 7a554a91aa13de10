"""One tenant's groups of speakers. A group exists for as long as it has a member."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, insert, select

from voxllr.formats.names import normalize_id
from voxllr_service.errors import NotFoundError
from voxllr_service.store.names import match_name
from voxllr_service.store.results import Group, Groups
from voxllr_service.store.scope import Scope
from voxllr_service.store.tables import members


def resolve_group(scope: Scope, connection: Connection, name: str) -> str:
    """Return the spelling that the store holds for the group `name`, or the one that a new group gets."""
    names = select(members.c.name).where(scope.owns(members))
    if connection.scalar(names.where(members.c.name == name).limit(1)):
        return name
    return match_name(name, connection.scalars(names.distinct())) or normalize_id(name)


@dataclass(frozen=True)
class GroupStore:
    scope: Scope

    def join(self, group: str, speaker_id: str) -> None:
        with self.scope.database.transaction() as connection:
            self.scope.tick(connection)
            group = resolve_group(self.scope, connection, group)
            row = {"speaker": (key := self.scope.require(connection, speaker_id)), "name": group}
            if not connection.execute(select(members).filter_by(**row)).first():
                connection.execute(insert(members), row | {"tenant": self.scope.tenant})
                self.scope.record(connection, "join_group", key, group)

    def leave(self, group: str, speaker_id: str) -> None:
        with self.scope.database.transaction() as connection:
            key = self.scope.require(connection, speaker_id)
            group = resolve_group(self.scope, connection, group)
            if not connection.execute(delete(members).filter_by(speaker=key, name=group)).rowcount:
                raise NotFoundError(
                    f"{speaker_id!r} is not in the group {group!r}",
                    code="not_in_group",
                    speaker=speaker_id,
                    group=group,
                )
            self.scope.record(connection, "leave_group", key, group)

    def all(self) -> Groups:
        query = select(members.c.name, func.count()).where(self.scope.owns(members)).group_by(members.c.name)
        with self.scope.database.transaction() as connection:
            rows = connection.execute(query.order_by(members.c.name))
            return Groups(groups=[Group(name=name, speakers=count) for name, count in rows])

    def keys(self, group: str) -> Sequence[int]:
        """An empty group is an error, so that a mistyped watchlist does not pass for one without a match."""
        query = select(members.c.speaker).where(self.scope.owns(members))
        with self.scope.database.transaction() as connection:
            query = query.where(members.c.name == resolve_group(self.scope, connection, group))
            if not (keys := connection.scalars(query).all()):
                raise NotFoundError(f"no speaker is in a group named {group!r}", code="unknown_group", group=group)
        return keys
