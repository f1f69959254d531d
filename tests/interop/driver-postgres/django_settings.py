"""Django's own applications and their migrations, on the database that `sutler run` names."""

import os

SECRET_KEY = "only-for-migrations"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "django.contrib.sessions"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}
