"""Finds the files, folders and objects that hold each platform's rows."""
