"""How many right writes `http_check` observes on real REST servers, and how many faults it catches.

    .ci/install-tools gitea json-server && pip install djangorestframework
    python -m benchmarks.rest

The rules were tuned on Gitea and json-server. The Django REST framework API below is held out:
do not change a rule to improve its row. The exit code is 1 on a false ✓.
"""

import argparse
import sys
import tempfile
import threading
import types
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server

import django
from django.conf import settings

from tests.support import rest_servers, rest_workload
from tests.support.rest_workload import fresh, made


def shop_urls():
    """A shop in the framework's usual style: model view sets, a router, and pages of ten."""
    from django.contrib.auth.models import Group, User
    from django.db import connection, models
    from rest_framework import decorators, response, routers, serializers, viewsets

    def model(name, /, **fields):
        meta = type("Meta", (), {"app_label": "shop"})
        made = type(name, (models.Model,), {"__module__": __name__, "Meta": meta, **fields})
        with connection.schema_editor() as editor:
            editor.create_model(made)
        return made

    def view_set(model, serializer, fields="__all__", extra=None, **settings):
        meta = type("Meta", (), {"model": model, "fields": fields, "extra_kwargs": extra or {}})
        settings |= {
            "queryset": model.objects.order_by("pk"),
            "serializer_class": type("Serializer", (serializer,), {"Meta": meta}),
        }
        return type(model.__name__, (viewsets.ModelViewSet,), settings)

    product = model(
        "Product",
        sku=models.SlugField(unique=True),
        name=models.CharField(max_length=80),
        price=models.DecimalField(max_digits=8, decimal_places=2),
        listed=models.BooleanField(default=True),
        details=models.JSONField(default=dict),
    )
    order = model(
        "Order",
        product=models.ForeignKey(product, models.DO_NOTHING, db_constraint=False),
        quantity=models.IntegerField(),
        status=models.CharField(max_length=20, default="open"),
        due=models.DateTimeField(null=True),
        updated=models.DateTimeField(auto_now=True),
    )

    @decorators.action(detail=True, methods=["post"])
    def cancel(self, request, pk):
        order.objects.filter(pk=pk).update(status="cancelled")
        return response.Response(self.get_serializer(self.get_object()).data)

    plain, linked = serializers.ModelSerializer, serializers.HyperlinkedModelSerializer
    account = ["url", "username", "email", "password", "groups", "is_active"]
    router = routers.DefaultRouter()
    router.register("users", view_set(User, linked, account, {"password": {"write_only": True}}))
    router.register("groups", view_set(Group, linked, ["url", "name"]))
    router.register("products", view_set(product, plain, lookup_field="sku"))
    router.register("orders", view_set(order, plain, cancel=cancel))
    return router.urls


@contextmanager
def rest_framework():
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application

    class Quiet(WSGIRequestHandler):
        def log_message(self, *_):
            pass

    urls = types.ModuleType("urls")
    with tempfile.TemporaryDirectory() as folder:
        settings.configure(
            ALLOWED_HOSTS=["127.0.0.1"],
            DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}},
            INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "rest_framework"],
            REST_FRAMEWORK={
                "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
                "PAGE_SIZE": 10,
            },
            ROOT_URLCONF=urls,
            SECRET_KEY="benchmark",
            TIME_ZONE="Europe/Oslo",
        )
        django.setup()
        call_command("migrate", verbosity=0)
        urls.urlpatterns = shop_urls()
        with make_server("127.0.0.1", 0, get_wsgi_application(), handler_class=Quiet) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            with rest_servers.client_of(f"http://127.0.0.1:{server.server_port}") as client:
                yield client
            server.shutdown()


def on_rest_framework(client):
    def account():
        return {"username": fresh("user"), "password": "long-enough-1"}

    def article():
        return {"sku": fresh("sku-"), "name": "Lamp", "price": "19.90"}

    def user():
        return made(client, "/users/", account())["url"]

    def group():
        return made(client, "/groups/", {"name": fresh("group")})["url"]

    def product():
        return f"/products/{made(client, '/products/', article())['sku']}/"

    def order():
        return f"/orders/{made(client, '/orders/', {'product': 1, 'quantity': 2})['id']}/"

    def sent_back(url, **changes):
        return "PUT", url, client.get(url).json() | changes

    product(), product(), product()
    return [
        lambda: ("POST", "/groups/", {"name": fresh("staff")}),
        lambda: ("PATCH", group(), {"name": fresh("crew")}),
        lambda: ("DELETE", group(), None),
        lambda: ("POST", "/users/", account() | {"email": "bo@example.com"}),
        lambda: ("PATCH", user(), {"email": "Bo@Example.com"}),
        lambda: ("PATCH", user(), {"is_active": False}),
        lambda: ("PATCH", user(), {"is_active": "false"}),
        lambda: ("PATCH", user(), {"groups": [group(), group()]}),
        lambda: ("PATCH", user(), {"password": "another-one-2"}),
        lambda: ("DELETE", user(), None),
        lambda: ("POST", "/products/", article()),
        lambda: ("PATCH", product(), {"price": 24.5}),
        lambda: ("PATCH", product(), {"name": " Desk lamp ", "listed": False}),
        lambda: ("PATCH", product(), {"details": {"colour": "red", "watts": 40}}),
        lambda: ("PATCH", product(), {"sku": fresh("moved-")}),
        lambda: sent_back(product(), name="Floor lamp"),
        lambda: ("DELETE", product(), None),
        lambda: ("POST", "/orders/", {"product": 1, "quantity": 3}),
        lambda: ("POST", "/orders/", {"product": 2, "quantity": 1, "due": "2031-03-01T09:00:00Z"}),
        lambda: ("PATCH", order(), {"quantity": 5, "product": 2}),
        lambda: ("PATCH", order(), {"due": "2031-03-01T23:30:00Z"}),
        lambda: ("PUT", order(), {"product": 2, "quantity": 4, "status": "paid"}),
        lambda: sent_back(order(), status="paid"),
        lambda: ("POST", f"{order()}cancel/", None),
        lambda: ("DELETE", order(), None),
    ]


SERVERS = {
    "Gitea": (rest_servers.gitea, rest_workload.on_gitea),
    "json-server": (rest_servers.json_server, rest_workload.on_json_server),
    "Django REST framework": (rest_framework, on_rest_framework),
}


def share(counts, result):
    return f"{counts[result]} of {counts.total()} ({counts[result] / counts.total():.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--misses", action="store_true", help="list each trial that fell short")
    lists_misses, errors = parser.parse_args().misses, 0
    for name, (server, workload) in SERVERS.items():
        with server() as client:
            trials = list(rest_workload.trials(client, workload(client)))
        faults = rest_workload.tally(trials)
        right = faults.pop("right")
        false_ticks = sum(counts["observed"] for counts in faults.values())
        errors += false_ticks
        print(f"{name}\n  right writes observed: {share(right, 'observed')}")
        print(f"  alarms on right writes: {right['alarm']}\n  false ✓: {false_ticks}")
        for fault, counts in faults.items():
            print(f"  {fault} writes caught: {share(counts, 'alarm')}")
        for trial in trials if lists_misses else ():
            if trial.result != ("alarm" if trial.fault else "observed"):
                print("   ", trial.fault or "right", trial.result, *trial.request, trial.sentence)
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
