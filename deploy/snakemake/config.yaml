# A Snakemake profile that runs each job through SmartGRID: snakemake --profile THIS_DIRECTORY
# The sites must share the workflow's file system. See docs/snakemake.md.
executor: cluster-generic
cluster-generic-submit-cmd: smartgrid-submit
cluster-generic-status-cmd: smartgrid-status
cluster-generic-cancel-cmd: smartgrid-cancel
jobs: 100
latency-wait: 30
# All but the source cache, which lies in a home directory that tasks cannot reach.
shared-fs-usage: [persistence, input-output, software-deployment, sources, storage-local-copies]
