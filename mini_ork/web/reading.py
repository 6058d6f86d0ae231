"""Pages, and the files of a run."""

from starlette.requests import Request
from starlette.responses import Response

from mini_ork import ide_pages
from mini_ork.state.folder import Folder
from mini_ork.web.messages import Refused, answer
from mini_ork.web.site import Site

MAX_FILE = 16 * 2**20


def page_data(site: Site, request: Request) -> Response:
    parameters = dict(request.query_params)
    with site.store() as store:
        return answer(ide_pages.page(request.path_params["name"], store, site.home, **parameters))


def run_file(site: Site, request: Request) -> Response:
    run, name = site.run(request.path_params["run"]), request.path_params["path"]
    folder = Folder(site.home / "runs" / run.id)
    found = None if "\0" in name else folder.stat(name)
    if found and found.st_size > MAX_FILE:
        raise Refused(413, f"{name} is larger than 16 MiB", f"open it in {folder.path}")
    if not found or (data := folder.read(name)) is None:
        raise Refused(404, f"run {run.id} has no plain file named {name}")
    return Response(data, media_type="text/plain")
