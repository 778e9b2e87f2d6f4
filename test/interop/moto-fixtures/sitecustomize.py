# Python loads this as moto starts. moto's threads share its queues without a lock, so two polls can
# receive the same message. Serialize requests with one lock, which a long poll releases while it waits.
from threading import Condition

from moto.moto_server.werkzeug_app import DomainDispatcherApplication
from moto.sqs.models import Queue

request_lock = Condition()
serve_request = DomainDispatcherApplication.__call__


def serve_with_lock(*arguments):
    with request_lock:
        return serve_request(*arguments)


DomainDispatcherApplication.__call__ = serve_with_lock
Queue.wait_for_messages = lambda queue, timeout: request_lock.wait(0.02)
