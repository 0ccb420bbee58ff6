import type { Right } from "../api/types";

export interface Section {
  path: string;
  title: string;
  right: Right;
  /** An SVG path, within 16 by 16. */
  icon: string;
}

export const SECTIONS: Section[] = [
  { path: "overview", title: "Overview", right: "node.read", icon: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3" },
  {
    path: "sandboxes",
    title: "Sandboxes",
    right: "sandbox.read",
    icon: "M8 1.5l6 3v7l-6 3-6-3v-7zM2 4.5l6 3 6-3M8 7.5v7",
  },
  {
    path: "jobs",
    title: "Jobs",
    right: "sandbox.read",
    icon: "M2 2.5l3 2-3 2zM8 4.5h6M2 9.5l3 2-3 2zM8 11.5h6",
  },
  {
    path: "nodes",
    title: "Nodes",
    right: "node.read",
    icon: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h1M4.5 11.25h1",
  },
  {
    path: "images",
    title: "Images",
    right: "image.read",
    icon: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  },
  { path: "quotas", title: "Quotas", right: "project.read", icon: "M3 13a6.5 6.5 0 1 1 10 0zM8 9.5l2.5-3.5" },
];
