"""The executors, which run the steps in this process or on Ray.

Ray reads its environment variables when it is imported, and `session.connect` sets them. So the
modules that import Ray are imported only after that call.
"""
