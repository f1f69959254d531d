/* Preloaded, this takes away the syncs that Sutler adds after sled's flush. sled's own stay. */
int fdatasync(int file) {
    (void)file;
    return 0;
}
