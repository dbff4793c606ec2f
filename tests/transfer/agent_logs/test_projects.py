import subprocess

import pytest

from bethink import Memory
from bethink.transfer.agent_logs.projects import pin_project_scope, project_scope


def git(folder, *arguments):
    identity = ["-c", "user.name=Ilka", "-c", "user.email=ilka@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def new_repository(folder, origin=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Begin")
    if origin:
        git(folder, "remote", "add", "origin", origin)
    return folder


@pytest.mark.parametrize("origin", [None, "https://example.org/acme/shop.git"])
def test_subfolders_worktrees_and_links_have_the_scope_of_their_repository(tmp_path, origin):
    shop = new_repository(tmp_path / "shop", origin)
    (shop / "src").mkdir()
    git(shop, "worktree", "add", "../fix")
    git(shop, "worktree", "add", ".claude/worktrees/idea")
    git(shop, "worktree", "add", "../relative")
    (tmp_path / "relative/.git").write_text("gitdir: ../shop/.git/worktrees/relative\r\n")
    (tmp_path / "link").symlink_to(shop / "src")
    places = ["shop/src", "shop/.git/refs", "shop/gone", "fix", "relative", "link"]
    places.append("shop/.claude/worktrees/idea")
    assert {project_scope(tmp_path / each) for each in places} == {project_scope(shop)}


@pytest.mark.parametrize("bare", ["shop.git", "shop/.bare"])
def test_the_worktrees_of_a_bare_repository_share_a_scope(tmp_path, bare):
    git(tmp_path, "clone", "--bare", new_repository(tmp_path / "source"), bare)
    for name in ("one", "two"):
        git(tmp_path / bare, "worktree", "add", tmp_path / name)
    [scope] = {project_scope(tmp_path / each) for each in (bare, "one", "two")}
    assert scope.startswith("shop@")


def test_unrelated_projects_of_one_name_have_different_scopes(tmp_path):
    folders = [new_repository(tmp_path / "a/app"), new_repository(tmp_path / "b/app")]
    folders += [new_repository(tmp_path / "a/app/vendor/app"), tmp_path / "c/app"]
    scopes = set(map(project_scope, folders))
    assert len(scopes) == 4
    assert all(scope.startswith("app@") for scope in scopes)


@pytest.mark.parametrize(
    "origin",
    [
        "https://example.org/acme/shop",
        "https://ilka:hunter2@example.org/Acme/Shop.git/",
        "https://ilka:hun/t@er2@example.org:8443/acme/shop.git",
        "https://example.org/acme/shop.git?token=hunter2",
        "git@example.org:acme/shop.git",
        "ssh://git@example.org:2222/acme/shop.git",
    ],
)
def test_every_clone_has_the_scope_of_its_origin_without_credentials(tmp_path, origin):
    shop = new_repository(tmp_path / "clone")
    git(shop, "remote", "add", "fork", "https://example.org/ilka/shop")
    git(shop, "remote", "add", "origin", origin)
    assert project_scope(shop) == "example.org/acme/shop"


def test_a_scope_outlives_git_init_a_move_and_a_first_remote(tmp_path):
    scope = project_scope(tmp_path / "shop")
    pin_project_scope(new_repository(tmp_path / "shop"))
    moved = (tmp_path / "shop").rename(tmp_path / "store")
    git(moved, "remote", "add", "origin", "https://example.org/acme/store")
    assert project_scope(moved) == scope


def test_a_repository_of_dotfiles_does_not_own_the_folders_below_it(home):
    new_repository(home)
    assert project_scope(home / "notes").startswith("notes@")


def test_any_folder_or_origin_gives_a_name_that_a_scope_may_have(tmp_path):
    far = new_repository(tmp_path / "far", f"https://example.org/{'deep/' * 80}shop")
    folders = [far, "/", tmp_path / ("n" * 250), tmp_path / "a\nb \udcff", tmp_path / "商店"]
    with Memory(":memory:", encoder=None) as memory:
        assert len({memory.scoped(project_scope(each)).scope for each in folders}) == 5
