/* Preloaded, this takes away the syncs that Sutler adds to sled's flush. */
int fdatasync(int file) {
    (void)file;
    return 0;
}
